"""Where a secret may go, and what is taken for one."""

import json

import pytest
import yaml

from gpufleet import FleetError
from gpufleet.capi.inline_secrets import AS_LIVE, with_markers
from gpufleet.checks.plain_secrets import is_secret
from tests import mocks
from tests.management import Management
from tests.samples import (
    CERTIFICATE,
    GCP,
    NUTANIX,
    SSH_KEY,
    bodies,
    changes_between,
    checked,
    cluster,
    config,
    gcp_cluster,
    kubeadm_configs,
    nutanix_cluster,
    problems,
    reported,
    valid,
)

SECRETS = [
    ("jwtSecret", "canary-{}"),
    ("adminPassword", "canary-{}"),
    ("webhookToken", "https://hooks.invalid/canary-{}"),
    ("credentials", "canary{}"),
    ("api_key", "canary-{}"),
    ("url", "postgres://app:canary-{}@db/app"),
    ("note", "hf_canaryABCDEFGHIJKLMNOPQRS{}"),
    ("command", "export HF_TOKEN=canary-{}"),
    ("args", "--password canary-{}"),
]
MIRROR, PRIVATE = {"url": "cache.invalid", "mirror": True}, {"url": "private.invalid", "credentials": "prism"}
PRIVATES_OWN_FILE = "/etc/containerd/certs.d/private.invalid/hosts.toml"


def with_values(values):
    return {"addons": {"gpuOperator": {"values": {"own": values}}}}


@pytest.mark.parametrize(("key", "text"), SECRETS)
def test_check_diff_and_import_agree_on_what_is_a_secret(key, text):
    old, new = (with_values({key: text.format(number)}) for number in (1, 2))
    assert (f"addons.gpuOperator.values.own.{key}", "plain-secret") in reported(GCP, old, "warning")
    for earlier in old, {}:
        reasons = [each.reasons for each in changes_between(cluster(GCP, **earlier), cluster(GCP, **new))]
        assert key in str(reasons) and "canary" not in str(reasons)
    assert with_markers({key: text.format(1)}) == {key: AS_LIVE}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("existingSecret", "registry-login"),
        ("imagePullSecret", "registry-login"),
        ("tokenFile", "/var/run/token"),
        ("automountServiceAccountToken", False),
        ("password", ""),
        ("maxToken", 4096),
        ("command", "export HF_TOKEN=$(cat /run/token)"),
        ("key", SSH_KEY),
        ("caBundle", CERTIFICATE),
    ],
)
def test_what_only_says_where_a_secret_is_or_is_public_is_none(key, value):
    assert not is_secret(key, value)


def test_a_password_that_is_a_number_is_not_shown():
    (change,) = changes_between(*(cluster(GCP, **with_values({"password": pin})) for pin in (123456, 654321)))
    assert change.reasons == ["addons.gpuOperator.values.own.password changes"]


def test_a_token_in_a_startup_script_is_warned_of_and_not_shown():
    old, new = ({"t": {"startupScript": f"export HF_TOKEN=canary-{number}"}} for number in (1, 2))
    assert ("gcpTemplates.t.startupScript", "plain-secret") in problems(checked(gcpTemplates=old)[1], "warning")
    (change,) = changes_between(valid(gcpTemplates=old), valid(gcpTemplates=new))
    assert change.reasons and "canary" not in str(change.reasons)


@pytest.mark.parametrize(
    ("key", "item", "end"),
    [
        ("postKubeadmCommands", lambda text: f"pro attach {text}", ""),
        ("files", lambda text: {"path": "/etc/app/password", "content": text}, ".content"),
    ],
)
def test_a_secret_in_a_patch_is_warned_of_and_not_shown(key, item, end):
    def patched(number):
        spec = {"template": {"spec": {key: [item(f"canary-{number}")]}}}
        return {"patches": [{"kind": "KubeadmConfigTemplate", "merge": {"spec": spec}}]}

    path = f"patches[0].merge.spec.template.spec.{key}[0]{end}"
    assert reported(GCP, patched(1), "warning") == {(path, "plain-secret")}
    for earlier in patched(1), {}:
        (change,) = changes_between(cluster(GCP, **earlier), cluster(GCP, **patched(2)))
        assert change.reasons and "canary" not in str(change.reasons)


def test_import_hides_a_password_among_a_mounts_options():
    assert "canary" not in str(with_markers({"mounts": [["//files/a", "/mnt/a", "cifs", "user=a,password=canary"]]}))


def test_whatever_kubectl_leaves_on_a_secret_is_encrypted_in_the_state():
    result = mocks.run_stack(config(gcpClusters={"c": gcp_cluster(registries=[PRIVATE])}))
    secrets = [*result.of("Secret"), *result.of("SecretPatch")]
    assert secrets and all("metadata" in each.request.additionalSecretOutputs for each in secrets)


def test_a_login_over_http_is_refused_until_the_cluster_allows_it():
    registries = [PRIVATE | {"url": "http://private.invalid"}]
    assert reported(GCP, {"registries": registries}) == {("registries[0].url", "clear-text-login")}
    assert reported(GCP, {"registries": registries, "allow": ["clear-text-login"]}) == set()


@pytest.mark.parametrize(("registry", "is_direct"), [(PRIVATE, True), (PRIVATE | {"throughMirror": True}, False)])
def test_a_listed_registry_is_asked_directly_on_new_nodes_and_on_running_ones(registry, is_direct):
    fleet = cluster(GCP, registries=[MIRROR, registry])
    for spec in kubeadm_configs(fleet):
        files = {file["path"]: file.get("content") for file in spec["files"]}
        assert files.get(PRIVATES_OWN_FILE) == ('server = "https://private.invalid"\n' if is_direct else None)
    assert (PRIVATES_OWN_FILE in str(bodies(fleet, "ConfigMap"))) == is_direct


def test_beside_a_mirror_the_vms_token_is_only_for_the_listed_hosts():
    spec = kubeadm_configs(cluster(GCP, registries=[MIRROR, {"url": "us-docker.pkg.dev"}]))[-1]
    (text,) = (file["content"] for file in spec["files"] if "matchImages" in file.get("content", ""))
    assert yaml.safe_load(text)["providers"][0]["matchImages"] == ["us-docker.pkg.dev"]


def test_on_nutanix_a_login_that_the_mirror_would_get_is_refused():
    assert reported(NUTANIX, {"registries": [MIRROR, PRIVATE]}) == {("registries[1]", "registry")}
    for way_out in {"throughMirror": True}, {"caBundle": CERTIFICATE}:
        assert reported(NUTANIX, {"registries": [MIRROR, PRIVATE | way_out]}) == set()


@pytest.mark.parametrize(("registries", "reads_buckets"), [([], False), ([{"url": "us-docker.pkg.dev"}], True)])
def test_the_default_account_reads_buckets_only_where_nodes_pull_with_it(registries, reads_buckets):
    template = bodies(cluster(GCP, registries=registries), "GCPMachineTemplate")[-1]
    assert ("devstorage" in str(template["spec"]["template"]["spec"]["serviceAccounts"])) == reads_buckets


def on_nutanix(**changes):
    logins = {name: {"username": name, "password": f"canary-{name}"} for name in ("prism", "addons")}
    return config(nutanixClusters={"c": nutanix_cluster(storageContainer="s", **changes)}, credentials=logins)


def test_only_capx_gets_the_login_that_deletes_vms():
    (live := Management()).up(on_nutanix())
    holders = [each["metadata"]["name"] for each in live.of("Secret") if "canary-prism" in live.text_of(each)]
    assert holders == ["c-pc-creds"]
    addons = live.named("Cluster", "c")["spec"]["topology"]["variables"][0]["value"]["addons"]
    assert '"c-pc-creds"' not in json.dumps(addons)


def test_a_new_cluster_needs_the_second_login_and_a_running_one_takes_it_in_place():
    shared = {"prism": {"addonCredentials": None}}
    with pytest.raises(FleetError, match=r"prism\.addonCredentials"):
        Management().run(on_nutanix(**shared))
    (live := Management()).up(on_nutanix(**shared, allow=["shared-login"]))
    assert "shared-login" in str(live.up(on_nutanix(**shared)).warnings)
    assert live.up(on_nutanix()).rolled == set()
    assert "canary-prism" not in live.text_of(live.named("Secret", "c-prism-login"))


def test_diff_calls_the_second_login_harmless():
    old = cluster(NUTANIX, prism={"addonCredentials": None}, storageContainer="s")
    changes = changes_between(old, cluster(NUTANIX, storageContainer="s"))
    assert changes and not any(change.disturbs for change in changes)


def test_the_second_login_must_be_another_users():
    assert reported(NUTANIX, {"prism": {"addonCredentials": "prism"}}) == {("prism.addonCredentials", "credentials")}
