"""SSH logins, the firewall, and the API server's settings."""

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.samples import (
    CERTIFICATE,
    CLUSTERS,
    GCP,
    NUTANIX,
    SSH_KEY,
    bodies,
    caren_config,
    cluster,
    edit,
    kubeadm_configs,
    reported,
)

IAP = "35.235.240.0/20"
OIDC = {"issuerUrl": "https://login.invalid/realms/a/", "clientId": "kubernetes"}
EXTRA = "controlPlane.apiServer.extraArgs"


def user(*keys, name="ops"):
    return {"sshUsers": [{"name": name, "keys": list(keys)}]}


def api_server(**keys):
    return {"controlPlane": {"apiServer": keys}}


def users_of(section, **changes):
    fleet = cluster(section, **changes)
    return [each["users"] for each in (kubeadm_configs(fleet) if section == GCP else [caren_config(fleet)])]


def api_server_of(**changes):
    return kubeadm_configs(cluster(GCP, **changes))[0]["clusterConfiguration"]["apiServer"]


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (user(SSH_KEY, name="Ops"), "sshUsers[0].name", "ssh-user"),
        (user(SSH_KEY, name="ops@example.com"), "sshUsers[0].name", "ssh-user"),
        (user(SSH_KEY, name="root"), "sshUsers[0].name", "ssh-user"),
        (user(SSH_KEY, name="no"), "sshUsers[0].name", "ssh-user"),
        ({"sshUsers": user(SSH_KEY)["sshUsers"] * 2}, "sshUsers[1].name", "ssh-user"),
        ({"sshUsers": user(SSH_KEY)["sshUsers"] * 33}, "sshUsers", "limit"),
        (user(), "sshUsers[0].keys", "ssh-user"),
        (user("~/.ssh/canary.pub"), "sshUsers[0].keys[0]", "ssh-user"),
        (user(SSH_KEY.split()[1]), "sshUsers[0].keys[0]", "ssh-user"),
        (user(SSH_KEY[:-4]), "sshUsers[0].keys[0]", "ssh-user"),
        (user(SSH_KEY.replace("ssh-ed25519", "ssh-rsa")), "sshUsers[0].keys[0]", "ssh-user"),
        (user(f"{SSH_KEY} a\n{SSH_KEY} b\n"), "sshUsers[0].keys[0]", "ssh-user"),
        (user(f'command="canary" {SSH_KEY}'), "sshUsers[0].keys[0]", "ssh-user"),
        (user("-----BEGIN OPENSSH PRIVATE KEY-----\ncanary"), "sshUsers[0].keys[0]", "secret"),
        (api_server(certNames=["https://api.invalid"]), "controlPlane.apiServer.certNames[0]", "name"),
        (api_server(certNames=["api.invalid:6443"]), "controlPlane.apiServer.certNames[0]", "name"),
        (api_server(certNames=["10.0.0.256"]), "controlPlane.apiServer.certNames[0]", "name"),
    ],
)
def test_mistakes_on_both_clouds(section, changes, path, rule):
    assert reported(section, changes) == {(path, rule)}


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        ({"network": {"sshFrom": ["my-laptop"]}}, "network.sshFrom[0]", "cidr"),
        ({"network": {"sshFrom": ["10.0.0.1/8"]}}, "network.sshFrom[0]", "cidr"),
        ({"network": {"sshFrom": [f"10.0.{n}.0/24" for n in range(51)]}}, "network.sshFrom", "limit"),
        *(
            (api_server(oidc=OIDC | {"issuerUrl": url}), "controlPlane.apiServer.oidc.issuerUrl", "url")
            for url in (
                "http://login.invalid",
                "login.invalid",
                "https://a:canary@login.invalid",
                "https://login.invalid?a=b",
                "https://login.invalid/.well-known/openid-configuration",
            )
        ),
        (api_server(oidc=OIDC | {"clientId": "a b"}), "controlPlane.apiServer.oidc.clientId", "flag"),
        (api_server(oidc=OIDC | {"caBundle": "ca.pem"}), "controlPlane.apiServer.oidc.caBundle", "tls"),
        (api_server(oidc=OIDC | {"caBundle": CERTIFICATE * 40}), "controlPlane.apiServer.oidc.caBundle", "limit"),
        (
            api_server(oidc=OIDC | {"caBundle": f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----\ncanary"}),
            "controlPlane.apiServer.oidc.caBundle",
            "secret",
        ),
        (api_server(oidc=OIDC, extraArgs={"authentication-config": "/a"}), f"{EXTRA}.authentication-config", "flag"),
        *(
            (api_server(extraArgs={name: value}), f"{EXTRA}.{name}", rule)
            for name, value, rule in [
                ("audit-log-max-age", "30", "unknown-flag"),
                ("enable-admission-plugins", "PodSecurityPolicy", "unknown-flag"),
                ("audit-log-maxage", "30d", "flag"),
                ("event-ttl", "60", "flag"),
                ("tls-min-version", "1.2", "flag"),
                ("feature-gates", "Name", "flag"),
                ("service-node-port-range", "30000:32767", "flag"),
                ("audit-log-path", "-", "flag"),
                ("authorization-mode", "Node,RBAC,Webhook", "flag"),
                ("service-account-issuer", "https://a.invalid", "flag"),
                ("profiling", "no", "flag"),
                ("v=2", "2", "flag"),
                ("oidc-issuer-url", "https://login.invalid", "flag"),
                ("oidc-groups-prefix", "a:", "flag"),
                ("secure-port", "443", "flag"),
                ("anonymous-auth", "false", "flag"),
                ("authorization-mode", "RBAC", "flag"),
                ("disable-admission-plugins", "NodeRestriction", "flag"),
                ("audit-policy-file", "/etc/kubernetes/audit.yaml", "flag"),
                ("service-account-jwks-uri", "https://a:canary@keys.invalid", "url"),
            ]
        ),
    ],
)
def test_mistakes_on_google_cloud(changes, path, rule):
    assert reported(GCP, changes) == {(path, rule)}


@pytest.mark.parametrize(
    ("keys", "path"),
    [({"oidc": OIDC}, "oidc"), ({"extraArgs": {"v": "2"}}, "extraArgs"), ({"certNames": ["*.a.b"]}, "certNames[0]")],
)
def test_what_caren_cannot_carry(keys, path):
    assert reported(NUTANIX, api_server(**keys)) == {(f"controlPlane.apiServer.{path}", "cluster-class")}


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        (user(SSH_KEY), "sshUsers"),
        ({"network": {"sshFrom": ["0.0.0.0/0"]}}, "network.sshFrom"),
        ({"network": {"sshFrom": ["8.8.8.0/24"]}}, "network.sshFrom"),
        (user(SSH_KEY, name="admin") | {"network": {"sshFrom": [IAP]}}, "sshUsers[0].name"),
    ],
)
def test_a_login_that_may_not_work_draws_a_warning(changes, path):
    assert reported(GCP, changes, "warning") == {(path, "ssh-user")}


@pytest.mark.parametrize(
    "private",
    [
        ed25519.Ed25519PrivateKey.generate(),
        ec.generate_private_key(ec.SECP384R1()),
        rsa.generate_private_key(65537, 2048),
    ],
    ids=["ed25519", "ecdsa", "rsa"],
)
def test_real_keys_are_taken_as_they_are_saved(private):
    key = private.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    for users in users_of(GCP, **user(f"{key} ops@laptop\r\n")):
        assert users[0]["sshAuthorizedKeys"] == [f"{key} ops@laptop"]


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize("comment", ["a: b", "a #b", "{{ 7*7 }}", "{% raw", "x\nruncmd: [reboot]", "Zoë's", "ends:"])
def test_a_comment_cannot_change_the_user_data(section, comment):
    for users in users_of(section, **user(f"{SSH_KEY} {comment}")):
        # Cluster API's template writes a key just like this.
        assert yaml.safe_load(f"- {users[0]['sshAuthorizedKeys'][0]}") == [SSH_KEY]


def test_ssh_from_opens_port_22_of_this_clusters_nodes_to_its_ranges_alone():
    (infrastructure,) = bodies(cluster(GCP, network={"sshFrom": [IAP, "10.1.2.3"]}), "GCPCluster")
    rules = infrastructure["spec"]["network"]["firewall"]["firewallRules"]
    assert [rule["sourceRanges"] for rule in rules] == [["10.1.2.3/32"], [IAP]]
    for rule in rules:
        assert rule["allowed"] == [{"IPProtocol": "TCP", "ports": ["22"]}]
        assert rule["targetTags"] == ["c-control-plane", "c-node"]


def test_the_users_flags_are_added_to_ours():
    extra = {"--enable-admission-plugins": "AlwaysPullImages, NodeRestriction", "oidc-groups-prefix": "{{ a }}:"}
    rendered = api_server_of(**api_server(oidc=OIDC, certNames=["B.invalid", "*.a.invalid"], extraArgs=extra))
    assert {flag["name"]: flag["value"] for flag in rendered["extraArgs"]} == {
        "enable-admission-plugins": "NodeRestriction,ExtendedResourceToleration,AlwaysPullImages",
        "oidc-issuer-url": "https://login.invalid/realms/a/",
        "oidc-client-id": "kubernetes",
        "oidc-groups-prefix": "{% raw %}{{% endraw %}{ a }}:",
    }
    assert rendered["certSANs"] == ["*.a.invalid", "b.invalid"]


def test_a_flag_may_name_a_file_that_a_patch_gives_or_be_newer_than_our_list():
    file = {"path": "/etc/kubernetes/pki/audit.yaml", "content": "a"}
    patch = {"kind": "KubeadmControlPlane", "merge": {"spec": {"kubeadmConfigSpec": {"files": [file]}}}}
    plane = {"allow": ["unknown-flag"], "apiServer": {"extraArgs": {"audit-policy-file": file["path"], "newer": "1"}}}
    assert reported(GCP, {"controlPlane": plane, "patches": [patch]}, "warning") == {(f"{EXTRA}.newer", "unknown-flag")}


@pytest.mark.parametrize("section", CLUSTERS)
def test_users_roll_every_node_and_names_only_the_control_plane(section):
    assert edit(section, {}, user(SSH_KEY)) == ({"control-plane": ["roll"], "gpu": ["roll"]}, set())
    assert edit(section, {}, api_server(certNames=["a.invalid"])) == ({"control-plane": ["roll"]}, set())
    two = [{"name": name, "keys": [SSH_KEY]} for name in ("ana", "bo")]
    assert edit(section, {"sshUsers": two}, {"sshUsers": two[::-1]}) == ({}, set())


def test_a_range_is_added_in_place_and_never_dropped_while_it_is_open():
    one, two = ({"network": {"sshFrom": ranges}} for ranges in ([IAP], [IAP, "10.0.0.0/8"]))
    assert edit(GCP, one, two) == ({"c (GCPCluster)": []}, set())
    assert edit(GCP, two, one)[1] == {("network.sshFrom", "open-range")}
