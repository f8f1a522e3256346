"""Logins, private authorities and mirrors. `make node-test` pulls through what is rendered here."""

import base64
import json
import tomllib

import pytest
import yaml

from tests.samples import (
    CANARY,
    CERTIFICATE,
    CLUSTERS,
    GCP,
    NUTANIX,
    bodies,
    caren_config,
    changes_between,
    checked,
    cluster,
    edit,
    kubeadm_configs,
    problems,
    reported,
    valid,
    write_stack,
)

LOGIN = {"url": "registry.invalid", "credentials": "prism"}
MIRROR = {"url": "https://cache.invalid:5000/hub", "mirror": True}
GOOGLES = {"url": "us-central1-docker.pkg.dev/acme-ml"}


def registries(*entries):
    return {"registries": list(entries)}


def with_login(section, login, *entries):
    credentials = {"prism": {"username": "a", "password": "b"}, "hub": login}
    return {section: {"c": CLUSTERS[section](**registries(*entries))}, "credentials": credentials}


def files_of(fleet):
    """A worker's, with what Cluster API would read from a Secret. The control plane must have the same."""
    plane, worker = kubeadm_configs(fleet)
    assert plane["files"] == worker["files"]
    secrets = {each["metadata"]["name"]: each["stringData"] for each in bodies(fleet, "Secret")}

    def content(file):
        return file.get("content") or secrets[(source := file["contentFrom"]["secret"])["name"]][source["key"]]

    return {file["path"]: content(file) for file in worker["files"]}


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize(
    ("entries", "path", "rule"),
    [
        ([{"url": "quay.io"}], "registries[0].credentials", "registry"),
        ([LOGIN | {"url": "https://a:canary@registry.invalid"}], "registries[0].url", "url"),
        ([LOGIN | {"url": "oci://registry.invalid"}], "registries[0].url", "url"),
        ([LOGIN | {"url": "registry.invalid/team/image:1"}], "registries[0].url", "url"),
        ([LOGIN | {"url": 'registry.invalid/"]\n[a'}], "registries[0].url", "url"),
        ([LOGIN, LOGIN | {"url": "https://REGISTRY.invalid/"}], "registries[1].url", "registry"),
        ([LOGIN | {"caBundle": "certs/ca.pem"}], "registries[0].caBundle", "tls"),
        ([{"url": "http://a.invalid", "caBundle": CERTIFICATE}], "registries[0].caBundle", "tls"),
        ([LOGIN | {"caBundle": f"{CERTIFICATE}-----BEGIN EC PRIVATE KEY-----"}], "registries[0].caBundle", "secret"),
        (
            [{"url": f"a.invalid/{count}", "caBundle": CERTIFICATE * count} for count in (1, 2)],
            "registries[1].caBundle",
            "tls",
        ),
        ([MIRROR, MIRROR | {"url": "other.invalid"}], "registries[1].mirror", "registry"),
        ([MIRROR | {"url": "docker.io"}], "registries[0].mirror", "registry"),
        ([MIRROR | {"url": "cache.invalid/v2/hub"}], "registries[0].url", "url"),
        ([LOGIN | {"url": f"r{n}.invalid"} for n in range(33)], "registries", "registry"),
    ],
)
def test_mistakes(section, entries, path, rule):
    assert reported(section, registries(*entries)) == {(path, rule)}


@pytest.mark.parametrize(
    ("section", "login"),
    [(GCP, {"username": "a:canary", "password": "b"}), (NUTANIX, {"username": "a", "password": "canary{{"})],
)
def test_a_login_that_cannot_reach_the_node_is_refused_and_not_shown(section, login):
    report = checked(**with_login(section, login, LOGIN | {"credentials": "hub"}))[1]
    assert problems(report) == {(f"{section}.c.registries[0].credentials", "credentials")}
    assert "canary" not in str(report.problems)


def test_a_kubelet_flag_may_not_replace_our_credential_provider():
    own = {"machineDefaults": {"kubelet": {"extraArgs": {"image-credential-provider-config": "/a"}}}}
    assert reported(GCP, own) == set()
    path = "machineDefaults.kubelet.extraArgs.image-credential-provider-config"
    assert reported(GCP, own | registries(GOOGLES)) == {(path, "kubelet")}


@pytest.mark.parametrize("section", CLUSTERS)
def test_a_login_is_only_in_a_secret(section, cli, tmp_path):
    changes = registries(LOGIN | {"throughMirror": True}, MIRROR | {"credentials": "prism"})
    rendered = cli("render", write_stack(tmp_path / "Pulumi.a.yaml", **{section: {"c": CLUSTERS[section](**changes)}}))
    assert rendered.code == 0 and "canary" not in rendered.out
    assert base64.b64encode(f"admin:{CANARY}".encode()).decode() not in rendered.out


def test_what_a_node_is_given():
    login = {"username": "robot$a", "password": '{{ 7*7 }}"\\\n'}
    entries = [
        {"url": "https://index.docker.io/v1/", "credentials": "hub"},
        {"url": "http://plain.invalid:5000"},
        MIRROR | {"credentials": "hub", "caBundle": f"# {{{{ a }}}}\r\n{CERTIFICATE}".replace("\n", "\r\n")},
        GOOGLES,
    ]
    files = files_of(valid(**with_login(GCP, login, *entries)))
    basic = base64.b64encode(":".join(login.values()).encode()).decode()
    assert json.loads(files["/var/lib/kubelet/config.json"])["auths"] == {
        "docker.io": {"auth": basic},
        "cache.invalid:5000/hub": {"auth": basic},
    }
    mirror = tomllib.loads(files["/etc/containerd/certs.d/_default/hosts.toml"])["host"][
        "https://cache.invalid:5000/v2/hub"
    ]
    assert mirror["header"] == {"Authorization": f"Basic {basic}"} and files[mirror["ca"]] == CERTIFICATE
    assert tomllib.loads(files["/etc/containerd/certs.d/plain.invalid:5000/hosts.toml"]) == {
        "server": entries[1]["url"]
    }
    (provider,) = yaml.safe_load(files["/etc/gpufleet/credential-providers.yaml"])["providers"]
    assert provider["matchImages"] == [GOOGLES["url"]] and f"/etc/gpufleet/{provider['name']}" in files
    assert not any(opening in text for text in files.values() for opening in ("{{", "{%", "{#"))


def test_what_caren_is_given():
    fleet = cluster(NUTANIX, **registries(MIRROR, {"url": "private.invalid", "caBundle": CERTIFICATE}))
    config, secrets = caren_config(fleet), {each["metadata"]["name"]: each for each in bodies(fleet, "Secret")}
    assert config["globalImageRegistryMirror"] == {"url": MIRROR["url"]}
    (private,) = config["imageRegistries"]
    assert secrets[private["credentials"]["secretRef"]["name"]]["stringData"] == {"ca.crt": CERTIFICATE}


@pytest.mark.parametrize("section", CLUSTERS)
def test_another_registry_rolls_the_nodes_and_another_password_reaches_only_new_ones(section):
    other = LOGIN | {"url": "other.invalid"}
    actions, _ = edit(section, registries(LOGIN), registries(LOGIN, other))
    assert actions["gpu"] == actions["control-plane"] == ["roll"]
    assert edit(section, registries(other, LOGIN), registries(LOGIN, other)) == ({}, set())
    old, new = (
        valid(**with_login(section, {"username": "a", "password": password}, LOGIN | {"credentials": "hub"}))
        for password in ("first", "canary")
    )
    (change,) = changes_between(old, new)
    assert "those that run keep the old login" in str(change.reasons) and "canary" not in str(change.reasons)


def test_a_held_pool_keeps_the_logins_that_it_boots_from():
    held = {"pools": {"gpu": {"holdUpgrade": True}}}
    assert edit(GCP, held | registries(LOGIN), held)[1] == {("pools.gpu.holdUpgrade", "hold")}
    assert edit(GCP, held | registries(LOGIN), held | registries(LOGIN, GOOGLES))[1] == set()


@pytest.mark.parametrize(
    "entries",
    [
        [LOGIN | GOOGLES],
        [LOGIN | {"url": "http://plain.invalid"}],
        [LOGIN | {"url": "a.invalid/one"}, {"url": "a.invalid/two", "credentials": "hub"}],
    ],
)
def test_what_caren_would_drop_is_refused_unless_it_is_allowed(entries):
    sections = with_login(NUTANIX, {"username": "c", "password": "d"}, *entries)
    sections[NUTANIX]["c"]["allow"] = ["clear-text-login"]
    expected = (f"{NUTANIX}.c.registries[{len(entries) - 1}]", "cluster-class")
    assert problems(checked(**sections)[1]) == {expected}
    sections[NUTANIX]["c"]["machineDefaults"]["allow"] = ["cluster-class"]
    assert expected in problems(report := checked(**sections)[1], "warning") and not report.failed


@pytest.mark.parametrize(
    ("entries", "rule"),
    [
        ([{"url": "http://us-central1-docker.pkg.dev"}], "url"),
        ([LOGIN | {"url": "index.docker.io/v1/"}, LOGIN | {"url": "docker.io"}], "registry"),
    ],
)
def test_mistakes_on_google_cloud(entries, rule):
    assert reported(GCP, registries(*entries)) == {("registries[0].url", rule)}


def test_a_mirror_trusts_the_authority_that_any_entry_gives_its_host():
    files = files_of(cluster(GCP, **registries(MIRROR, {"url": "cache.invalid:5000/own", "caBundle": CERTIFICATE})))
    (mirror,) = tomllib.loads(files["/etc/containerd/certs.d/_default/hosts.toml"])["host"].values()
    assert files[mirror["ca"]] == CERTIFICATE
