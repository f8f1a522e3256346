"""The keys of a production cluster, under the real controllers, API server, Helm and operator."""

import json

from gpufleet.capi.flags import program_facts
from sandbox import charts
from sandbox.identity_provider import IdentityProvider
from sandbox.processes import wait_for
from scripts.program_facts import api_server_facts
from tests.e2e.harness import NO_OPERATOR, ZONE, shared
from tests.samples import CANARY, SSH_KEY

IAP, PROXY = "35.235.240.0/20", "http://proxy.invalid:3128"
ACCOUNT = "nodes@acme-ml.iam.gserviceaccount.com"
KEY = "projects/acme-ml/locations/us-central1/keyRings/r/cryptoKeys/k"
TEMPLATE = "{{ .Cluster.metadata.name }} {% raw %}"
POOLS = {
    "gpu": {
        "gpu": {"type": "l4", "count": 2},
        "provisioning": "spot",
        "autoscaling": {"min": 1, "max": 2},
        "priority": 10,
        "sharing": {"mps": 3},
        "serviceAccount": ACCOUNT,
        "bootDisk": {"kmsKey": KEY},
        "cloudLabels": {"team": "ml"},
        "tags": ["trainers"],
        "metadata": {"note": TEMPLATE},
    },
    "fallback": {"gpu": {"type": "l4"}, "zones": [ZONE], "autoscaling": {"min": 0, "max": 2}, "healthCheck": True},
}
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings, namespace: {}}}\ndata: {{level: '{}'}}\n"


@shared
def stack(new_stack):
    stack = new_stack()
    stack.issuer = IdentityProvider(stack.folder / "issuer")
    oidc = {"issuerUrl": stack.issuer.url, "clientId": "kubernetes", "caBundle": stack.issuer.authority}
    api_server = {
        "oidc": oidc | {"groupsClaim": "groups"},
        "certNames": ["api.invalid"],
        "extraArgs": {"oidc-username-prefix": f"{TEMPLATE}:", "enable-admission-plugins": "AlwaysPullImages"},
    }
    chart = {
        "repoUrl": f"https://{charts.USERS_HOST}",
        "chart": "sample",
        "version": "1.0.0",
        "values": {"a": TEMPLATE},
    }
    (stack.folder / "settings.yaml").write_text(SETTINGS.format("default", 1))
    stack.add_gcp_cluster(
        pools=POOLS,
        clusterLabels={"env": "prod"},
        network={"subnet": "nodes", "subnetCidr": "10.10.0.0/20", "mtu": 8896, "sshFrom": [IAP]},
        controlPlane={"zones": [ZONE], "apiServer": api_server},
        sshUsers=[{"name": "ops", "keys": [SSH_KEY]}],
        proxy={"http": PROXY, "https": PROXY},
        registries=[{"url": "registry.invalid", "credentials": "registry"}, {"url": "us-central1-docker.pkg.dev"}],
        addons={"storage": True, "charts": {"app": chart}, "manifests": ["settings.yaml"]},
    )
    stack.set({"gpufleet:credentials": {"registry": {"username": "robot"}}})
    stack.set_secret("gpufleet:credentials.registry.password", CANARY)
    stack.up()
    return stack


def sent(stack, collection):
    return [each["body"] for each in stack.cloud()["requests"] if each["path"].endswith(f"/{collection}")]


def test_capg_sends_the_network_and_its_firewall(stack):
    (network,), (subnet,) = sent(stack, "networks"), sent(stack, "subnetworks")
    assert (network["mtu"], network["autoCreateSubnetworks"]) == (8896, False)
    assert (subnet["name"], subnet["ipCidrRange"]) == ("nodes", "10.10.0.0/20")
    (rule,) = (each for each in sent(stack, "firewalls") if "ssh" in each["name"])
    assert (rule["sourceRanges"], rule["allowed"]) == ([IAP], [{"IPProtocol": "tcp", "ports": ["22"]}])
    for vm in sent(stack, "instances"):
        assert vm["networkInterfaces"][0]["subnetwork"].endswith("/nodes")
        assert set(vm["tags"]["items"]) & set(rule["targetTags"])
    calico = json.loads(stack.kubectl().get("configmap", "values", "-n", "tigera-operator")["data"]["values"])
    assert calico["installation"]["calicoNetwork"]["mtu"] == 8876


def test_capg_sends_a_pools_labels_tags_metadata_account_and_key(stack):
    (vm,) = (each for each in sent(stack, "instances") if each["name"].startswith("train-gpu"))
    assert vm["labels"]["team"] == vm["disks"][0]["initializeParams"]["labels"]["team"] == "ml"
    assert "trainers" in vm["tags"]["items"] and {"key": "note", "value": TEMPLATE} in vm["metadata"]["items"]
    assert (vm["serviceAccounts"][0]["email"], vm["disks"][0]["diskEncryptionKey"]["kmsKeyName"]) == (ACCOUNT, KEY)
    assert stack.api.get(stack.path("clusters", "train"))["metadata"]["labels"]["env"] == "prod"


def test_the_api_server_takes_the_identity_providers_tokens(stack):
    def user_of(**claims):
        review = {"spec": {"token": stack.issuer.token(sub="ana", groups=["ml"], **claims)}}
        path = "/apis/authentication.k8s.io/v1/tokenreviews"
        return json.loads(stack.kubectl()("create", "--raw", path, "-f", "-", stdin=json.dumps(review)))["status"][
            "user"
        ]

    user = wait_for("the provider's keys", lambda: user_of(aud="kubernetes"), pause=2)
    assert user["username"] == f"{TEMPLATE}:ana" and "ml" in user["groups"]
    assert user_of(aud="another") == {}


def test_our_list_of_the_api_servers_flags_is_its_own():
    assert api_server_facts().items() <= program_facts().items()


def test_the_operator_runs_mps_and_builds_the_driver_through_the_proxy(stack):
    kubectl = stack.kubectl()

    def offered():
        return [each["status"]["allocatable"].get("nvidia.com/gpu") for each in kubectl.get("nodes")["items"]]

    wait_for("three clients on each of two cards", lambda: "6" in offered(), 300, pause=2)
    pods = kubectl.get("pods", "-n", "gpu-operator")["items"]
    containers = {each["name"]: each for pod in pods for each in pod["spec"]["containers"]}
    assert "mps-control-daemon-ctr" in containers
    assert {"name": "https_proxy", "value": PROXY} in containers["nvidia-driver-ctr"]["env"]


def test_the_cluster_has_the_disk_driver_its_classes_and_the_priorities(stack):
    kubectl = stack.kubectl()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    body = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim}
    kubectl("apply", "-f", "-", stdin=json.dumps(body))
    assert kubectl.get("pvc", "data")["spec"]["storageClassName"] == "pd-balanced"
    for name, nodes in ("disk-csi-controller", 1), ("disk-csi-node", 2):
        kubectl("wait", "-n", "kube-system", f"daemonset/{name}", f"--for=jsonpath={{.status.numberReady}}={nodes}")
    priorities = kubectl.get("configmap", "cluster-autoscaler-priority-expander", "-n", "kube-system")
    assert f"^MachineDeployment/{stack.id}/train-gpu-a$" in priorities["data"]["priorities"]


def test_a_second_up_changes_nothing_and_a_new_password_rolls_nothing(stack):
    assert stack.up().steps == set()
    before = stack.vms()
    stack.set_secret("gpufleet:credentials.registry.password", f"new-{CANARY}")
    assert "those that run keep the old login" in stack.up().output
    assert stack.vms() == before
    stack.assert_hidden(CANARY, f"robot:{CANARY}")


def test_helm_installs_upgrades_and_removes_the_users_chart(stack):
    def installed():
        return [
            each["data"] for each in stack.kubectl().get("configmaps", "-n", "app")["items"] if "values" in each["data"]
        ]

    (first,) = installed()
    assert (first["version"], json.loads(first["values"])) == ("1.0.0", {"a": TEMPLATE})
    stack.edit_gcp(addons={"charts": {"app": {"version": "1.1.0"}}})
    stack.up()
    assert installed()[0]["version"] == "1.1.0"
    stack.edit_gcp(addons={"charts": None})
    stack.up()
    assert installed() == []


def test_up_waits_for_a_manifest_and_names_one_that_is_refused(stack):
    def level():
        return stack.kubectl().get("configmap", "settings")["data"]["level"]

    (file := stack.folder / "settings.yaml").write_text(SETTINGS.format("default", 2))
    stack.up()
    assert level() == "2"
    file.write_text(SETTINGS.format("missing", 3))
    stack.edit_gcp(createTimeoutSeconds=10)
    assert "missing: manifest train-manifest-settings" in stack.up(ok=False).output
    stack.wait_for_finding("manifest")
    stack.edit_gcp(addons={"manifests": None}, createTimeoutSeconds=300)
    stack.up()
    assert level() == "2"


def test_an_open_range_is_not_dropped_and_a_destroy_leaves_nothing(stack):
    stack.edit_gcp(network={"sshFrom": None, "mtu": 1500})
    output = stack.preview(ok=False).output
    assert f"{IAP} would stay open" in output and "this cannot change from '8896' to '1500'" in output
    stack.destroy()
    stack.issuer.close()
    stack.assert_nothing_left()


def test_under_a_shared_vpc_capg_only_reads_the_host_project(new_stack):
    stack = new_stack()
    host = f"{stack.id}-host"
    subnet = {"name": "ml", "network": f"projects/{host}/global/networks/shared", "ipCidrRange": "10.20.0.0/20"}
    for collection, body in ("global/networks", {"name": "shared"}), ("regions/us-central1/subnetworks", subnet):
        stack.sandbox.compute.create(f"/compute/v1/projects/{host}/{collection}", body)
    before = stack.sandbox.project(host)
    network = {"hostProject": host, "name": "shared", "subnet": "ml", "egress": "existing-nat"}
    stack.add_gcp_cluster(**NO_OPERATOR, pools=None, network=network, liveChecks=None)
    stack.up()
    (vm,) = sent(stack, "instances")
    assert vm["networkInterfaces"][0]["subnetwork"] == f"projects/{host}/regions/us-central1/subnetworks/ml"
    config = stack.kubectl().get("configmap", "cloud-controller-manager", "-n", "kube-system")["data"]["cloud.config"]
    assert f'network-project-id = "{host}"' in config and sent(stack, "firewalls") == []
    stack.destroy()
    stack.assert_nothing_left()
    assert stack.sandbox.project(host) == before
