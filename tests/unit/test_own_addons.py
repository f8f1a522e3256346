"""The user's charts and manifests, the autoscaler's flags, and the Cluster's labels."""

import hashlib
import json
from dataclasses import replace

import pytest
import yaml

from gpufleet.capi.addons import values_of
from gpufleet.management.client.snapshot import Snapshot
from gpufleet.management.status.diagnosis import obstacles
from gpufleet.management.status.progress import Wanted, unfinished
from gpufleet.management.status.scopes import Scope
from tests.samples import CLUSTERS, NUTANIX, bodies, changes_between, cluster, edit, reported, write_stack

pytestmark = pytest.mark.parametrize("section", CLUSTERS)
CHART = {"repoUrl": "https://charts.invalid", "version": "1.2.3"}
SCALED = {"pools": {"gpu": {"autoscaling": {"min": 0, "max": 2}}}}
NAMESPACE = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: ml\n"
SETTINGS = (
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: ml}\nimmutable: yes\n"
    "data:\n  day: '2026-01-01'\n  text: |\n    Zoë {{ a }}\n    ---\n"
)


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chart(name="app", **keys):
    return {"addons": {"charts": {name: CHART | keys}}}


def manifests(*paths):
    return {"addons": {"manifests": list(paths)}}


def flags(**extra):
    return SCALED | {"addons": {"autoscaler": {"extraArgs": extra}}}


def delivered(fleet, kind="ConfigMap"):
    (holder,) = (each for each in bodies(fleet, kind) if "manifest-" in each["metadata"]["name"])
    return holder.get("data", holder.get("stringData"))["manifest.yaml"]


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (chart("My App"), "addons.charts.My App", "name"),
        (chart("a" * 54), f"addons.charts.{'a' * 54}", "name-length"),
        (chart(namespace="Apps"), "addons.charts.app.namespace", "name"),
        (chart(chart="bitnami/nginx"), "addons.charts.app.chart", "chart"),
        (chart(version="latest"), "addons.charts.app.version", "version"),
        (chart(version="^1.2.0"), "addons.charts.app.version", "version"),
        (chart(repoUrl="charts.invalid"), "addons.charts.app.repoUrl", "url"),
        (chart(repoUrl="https://a:canary@charts.invalid"), "addons.charts.app.repoUrl", "url"),
        (chart(repoUrl="https://charts.invalid/index.yaml"), "addons.charts.app.repoUrl", "url"),
        (chart("gpu-operator"), "addons.charts.gpu-operator", "chart"),
        (chart("gpu-operator", chart="other"), "addons.charts.gpu-operator", "chart"),
        (chart(chart="cilium"), "addons.charts.app", "chart"),
        (chart(chart="node-feature-discovery"), "addons.charts.app", "chart"),
        (manifests("missing.yaml"), "addons.manifests[0]", "manifest"),
        (manifests("."), "addons.manifests[0]", "manifest"),
        (manifests("https://a:canary@files.invalid/a.yaml"), "addons.manifests[0]", "manifest"),
        (
            flags(**{"scale-down-uneeded-time": "5m"}),
            "addons.autoscaler.extraArgs.scale-down-uneeded-time",
            "unknown-flag",
        ),
        (flags(**{"max-node-start-time": "5m"}), "addons.autoscaler.extraArgs.max-node-start-time", "unknown-flag"),
        (flags(**{"scan-interval": "10"}), "addons.autoscaler.extraArgs.scan-interval", "flag"),
        (flags(**{"cores-total": "100"}), "addons.autoscaler.extraArgs.cores-total", "flag"),
        (
            flags(**{"scale-down-utilization-threshold": "50"}),
            "addons.autoscaler.extraArgs.scale-down-utilization-threshold",
            "flag",
        ),
        (chart(repoUrl="https://charts.invalid/?token=canary"), "addons.charts.app.repoUrl", "url"),
        (flags(kubeconfig="/a"), "addons.autoscaler.extraArgs.kubeconfig", "flag"),
        (flags(expander="priority"), "addons.autoscaler.extraArgs.expander", "flag"),
        (flags(v="4") | {"pools": {}}, "addons.autoscaler.extraArgs", "autoscaler"),
        ({"clusterLabels": {"team": "m l"}}, "clusterLabels.team", "label"),
        (
            {"clusterLabels": {"cluster.x-k8s.io/cluster-name": "b"}},
            "clusterLabels.cluster.x-k8s.io/cluster-name",
            "label",
        ),
    ],
)
def test_mistakes(section, changes, path, rule):
    assert reported(section, changes) == {(path, rule)}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("# nothing\n---\n", "holds no object"),
        (f"{NAMESPACE}---\npassword: canary\n", "line 6: this is not a Kubernetes object"),
        (f"{NAMESPACE}  labels: {{{{ .Values.a }}}}\n", "line 5: a key must be text"),
        ("a: [canary\n", "invalid YAML"),
        (json.dumps({"apiVersion": "v1", "kind": "List", "items": []}), "applies no list"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "kustomize build"),
        (NAMESPACE.replace("Namespace", "Service"), "metadata.namespace"),
        (f"{NAMESPACE}---\n{NAMESPACE}", "already in 'a.yaml'"),
        (f"{NAMESPACE}sops: {{}}\n", "SOPS"),
        (NAMESPACE + "#" * 2**20, "1000 KiB"),
        ("a: &a [b, b]\n" + "".join(f"k{n}: &a [*a, *a]\n" for n in range(30)), "counting aliases"),
    ],
    ids=range(11),
)
def test_a_file_that_cluster_api_could_not_apply(section, content, says, tmp_path, cli):
    (tmp_path / "a.yaml").write_text(content)
    ran = cli(
        "check", write_stack(tmp_path / "Pulumi.a.yaml", **{section: {"c": CLUSTERS[section](**manifests("a.yaml"))}})
    )
    assert ran.code == 1 and says in ran.out and "canary" not in ran.out


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"# A comment\n---\n{text}---\n".encode(),
    ],
)
def test_a_file_gives_the_same_objects_however_it_was_saved(section, saved, tmp_path):
    text = f"{NAMESPACE}---\n{SETTINGS}"
    (tmp_path / "a.yaml").write_bytes(text.encode())
    clean = delivered(cluster(section, **manifests("a.yaml")))
    assert list(yaml.safe_load_all(clean)) == list(yaml.safe_load_all(text))
    (tmp_path / "a.yaml").write_bytes(saved(text))
    assert delivered(cluster(section, **manifests(".\\a.yaml"))) == clean


def test_a_file_that_holds_a_secret_travels_in_one(section, tmp_path):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "a", "namespace": "b"},
        "stringData": {"a": "canary"},
    }
    (tmp_path / "a.json").write_text(json.dumps(secret))
    assert reported(section, manifests("a.json"), "warning") == {("addons.manifests[0]", "plain-secret")}
    fleet = cluster(section, **manifests("a.json"))
    assert yaml.safe_load(delivered(fleet, "Secret")) == secret and "canary" not in str(bodies(fleet, "ConfigMap"))


def test_up_waits_for_this_content_of_a_manifest_and_names_a_refusal(section, tmp_path):
    (tmp_path / "a.yaml").write_text(NAMESPACE)
    fleet = cluster(section, **manifests("a.yaml"))
    wanted = replace(Wanted.by(fleet.clusters[0]), deployments=(), charts=())
    (name,) = wanted.resource_sets.keys() - {"c-gpu-health", "c-metadata-guard"}
    content = f"sha256:{hashlib.sha256(delivered(fleet).encode()).hexdigest()}"

    def seen(**recorded):
        snapshot = Snapshot(fleet.clusters[0].settings.infrastructure, {}, {}, None, {name: recorded})
        return any(name in each for each in unfinished(snapshot, wanted, Scope())), [
            each.cause for each in obstacles(snapshot)
        ]

    assert seen(applied=True, hash=content) == (False, [])
    assert seen(applied=True, hash="sha256:older") == (True, [])
    assert seen(applied=False, hash=content) == (True, ["manifest"])


def test_a_chart_is_awaited_and_its_values_stay_text(section):
    fleet = cluster(section, **chart(chart="other", values={"a": "{{ .Cluster }}"}))
    proxy = next(each for each in bodies(fleet, "HelmChartProxy") if each["metadata"]["name"] == "c-chart-app")
    assert [proxy["spec"][key] for key in ("chartName", "releaseName", "namespace")] == ["other", "app", "app"]
    assert "{{ .Cluster" not in proxy["spec"]["valuesTemplate"] and values_of(proxy) == {"a": "{{ .Cluster }}"}
    assert "c-chart-app" in Wanted.by(fleet.clusters[0]).charts


def test_a_secret_in_a_charts_values_draws_a_warning_and_the_name_of_one_does_not(section):
    values = {"adminPassword": "canary", "existingSecret": "a", "env": [{"name": "HF_TOKEN", "value": "canary"}]}
    assert reported(section, chart(values=values), "warning") - {("addons.charts.app", "chart")} == {
        (f"addons.charts.app.values.{path}", "plain-secret") for path in ("adminPassword", "env[0].value")
    }


@pytest.mark.parametrize(
    "values", [lambda text: {"db": {"password": text}}, lambda text: {"env": [{"name": "HF_TOKEN", "value": text}]}]
)
def test_diff_does_not_show_what_looks_like_a_secret(section, values):
    first, second = (cluster(section, **chart(values=values(f"canary-{n}"))) for n in (1, 2))
    for old in first, cluster(section, **chart()):
        (change,) = changes_between(old, second)
        assert change.reasons and "canary" not in str(change.reasons)


def test_an_object_that_cannot_be_replaced_draws_a_warning(section, tmp_path):
    (tmp_path / "a.yaml").write_text(SETTINGS.replace("ConfigMap", "PersistentVolumeClaim"))
    assert reported(section, manifests("a.yaml"), "warning") == {("addons.manifests[0]", "manifest")}


def test_a_chart_may_take_the_place_of_an_add_on_that_is_off(section):
    own = {"addons": {"gpuOperator": False, "charts": {"gpu-operator": CHART}}}
    assert reported(section, own) == set()
    assert reported(section, chart("metallb")) == set()
    if section == NUTANIX:
        both = {"addons": {"loadBalancer": {"addresses": ["10.0.0.60"]}, "charts": {"metallb": CHART}}}
        assert reported(section, both) == {("addons.charts.metallb", "chart")}


def test_diff_says_what_each_edit_of_an_add_on_does(section, tmp_path):
    def reasons(before, after):
        return str([each.reasons for each in changes_between(cluster(section, **before), after)])

    assert edit(section, chart(), chart(version="1.3.0"))[0] == {"chart-app (add-on)": ["update"]}
    assert edit(section, chart(), chart(namespace="b"))[0] == {"chart-app (add-on)": ["replace"]}
    assert "uninstalled" in reasons(chart(), cluster(section))
    (tmp_path / "a.yaml").write_text(SETTINGS)
    assert "its objects stay in the cluster" in reasons(manifests("a.yaml"), cluster(section))
    earlier = cluster(section, **manifests("a.yaml"))
    (tmp_path / "a.yaml").write_text(NAMESPACE)
    assert "one that has left the file stays" in reasons(manifests("a.yaml"), earlier)
    assert list(edit(section, {}, {"clusterLabels": {"a": "b"}})[0].values()) == [[]]


def test_the_autoscalers_flags_are_each_given_once_and_as_text(section):
    extra = {"--max-node-provision-time": "45m", "status-config-map-name": "$(HOME)"}
    pod = bodies(cluster(section, **flags(**extra)), "Deployment")[0]["spec"]["template"]["spec"]
    command = pod["containers"][0]["command"]
    assert [each for each in command if each.startswith(("--max-node-provision-time", "--status-config"))] == [
        "--max-node-provision-time=45m",
        "--status-config-map-name=$$(HOME)",
    ]
