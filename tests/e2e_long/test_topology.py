"""What `up` waits for on a Nutanix cluster.

CAREN and CAPX cannot run here. So the real topology controller gets a ClusterClass that takes CAREN's variables
and makes its machines through CAPG, on the simulated Compute Engine.
"""

import base64
import json

from sandbox.processes import wait_for
from sandbox.stand_in_class import CARENS_VARIABLES
from tests import samples
from tests.e2e.harness import CAPI, ZONE, shared
from tests.e2e.jobs import Job, node_named

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"
BOOTSTRAP = "bootstrap.cluster.x-k8s.io/v1beta2"
NODE = {"nodeRegistration": {"name": '{{ ds.meta_data.local_hostname.split(".")[0] }}'}}
VM = {"rootDeviceType": "pd-balanced", "image": samples.IMAGE}


def install_class(stack):
    def template(api_version, kind, name, spec):
        identity = {"apiVersion": api_version, "kind": kind}
        body = {**identity, "metadata": {"name": name}, "spec": {"template": {"spec": spec}}}
        stack.api.create(stack.path(f"{kind.lower()}s", group=f"/apis/{api_version}"), body)
        return {"templateRef": {**identity, "name": name}}

    cloud = {"project": stack.id, "region": "us-central1", "network": {"name": "train"}, "failureDomains": [ZONE]}
    kubeadm = {
        "clusterConfiguration": {"apiServer": {"certSANs": ["localhost"]}},
        "initConfiguration": NODE,
        "joinConfiguration": NODE,
    }
    plane = template(
        "controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlaneTemplate", "plane", {"kubeadmConfigSpec": kubeadm}
    )
    plane["machineInfrastructure"] = template(
        INFRASTRUCTURE, "GCPMachineTemplate", "plane", VM | {"instanceType": "e2-standard-4"}
    )
    gpu_vm = VM | {"instanceType": "g2-standard-4", "onHostMaintenance": "Terminate"}
    worker = {
        "class": "default-worker",
        "failureDomain": ZONE,
        "bootstrap": template(BOOTSTRAP, "KubeadmConfigTemplate", "worker", {"joinConfiguration": NODE}),
        "infrastructure": template(INFRASTRUCTURE, "GCPMachineTemplate", "worker", gpu_vm),
    }
    workers = {"machineDeploymentClass": {"names": ["default-worker"]}}
    # CAPG's templates refuse the topology controller's dry run of a change, so the image goes into the bootstrap data.
    image = {"template": '["echo {{ .workerConfig.nutanix.machineDetails.image.name }}"]'}
    patch = {
        "selector": {"apiVersion": BOOTSTRAP, "kind": "KubeadmConfigTemplate", "matchResources": workers},
        "jsonPatches": [{"op": "add", "path": "/spec/template/spec/preKubeadmCommands", "valueFrom": image}],
    }
    spec = {
        "infrastructure": template(INFRASTRUCTURE, "GCPClusterTemplate", "cloud", cloud),
        "controlPlane": plane,
        "workers": {"machineDeployments": [worker]},
        "variables": CARENS_VARIABLES,
        "patches": [{"name": "image", "definitions": [patch]}],
    }
    body = {
        "apiVersion": CAPI.removeprefix("/apis/"),
        "kind": "ClusterClass",
        "metadata": {"name": "capg"},
        "spec": spec,
    }
    stack.api.create(stack.path("clusterclasses"), body)
    wait_for(
        "the class", lambda: stack.api.get(stack.path("clusterclasses", "capg")).get("status", {}).get("variables")
    )


def edit(stack, **changes):
    stack.set({"gpufleet:nutanixClusters": {"train": changes}})


@shared
def stack(new_stack):
    stack = new_stack(prepare=install_class)
    own = {"namespace": stack.id, "clusterClass": "capg", "deletionProtection": False, "createTimeoutSeconds": 400}
    edit(stack, **stack.nutanix_cluster(**own, controlPlane={"replicas": 3}))
    stack.set_prism_logins()
    stack.first_up = stack.up()
    return stack


def phases(stack):
    return [machine.get("status", {}).get("phase") for machine in stack.api.get(stack.path("machines"))["items"]]


def ready_machines(stack):
    machines = stack.api.get(stack.path("machines"))["items"]
    assert {machine["status"]["phase"] for machine in machines} == {"Running"}
    return {machine["metadata"]["name"] for machine in machines}


def test_up_waits_for_the_whole_control_plane_the_pool_and_the_chart(stack):
    # The stand-in class makes CAPG's machines, and CAPX is not installed.
    (warning,) = stack.first_up.warnings
    assert "NutanixCluster: missing-controller" in warning
    assert len(ready_machines(stack)) == 4
    kubectl = stack.kubectl(stack.outputs()["nutanixClusters.train.kubeconfig"])
    assert kubectl.get("nvidiadriver", "default")["spec"]["version"] == "580.178.04"


def test_up_waits_for_a_rollout_from_its_start(stack):
    before = ready_machines(stack)
    edit(stack, pools={"gpu": {"image": "ubuntu-2404-kube-v1.36.8-b"}})
    stack.up()
    (gone,), (new,) = before - ready_machines(stack), ready_machines(stack) - before
    assert gone.startswith("train-gpu-") and new.startswith("train-gpu-")


def test_a_job_outlives_a_rollout_and_a_hold_keeps_its_replacement(stack):
    job = Job(stack, "train")
    edit(stack, pools={"gpu": {"image": "ubuntu-2404-kube-v1.36.8-c"}})
    assert "pool gpu waits for Job default/train to end" in stack.up().output and job.is_running
    job.end()
    wait_for("the Job's node to go", lambda: job.node not in stack.vms(), 240, pause=2)
    wait_for("its replacement", lambda: phases(stack) == ["Running"] * 4 and stack.vms("train-gpu"), 240, pause=2)
    before = ready_machines(stack)
    edit(
        stack, pools={"gpu": {"image": "ubuntu-2404-kube-v1.36.8-d", "holdUpgrade": True, "taints": [{"key": "team"}]}}
    )
    stack.up()
    (node,) = stack.vms("train-gpu")
    assert ready_machines(stack) == before and node_named(stack, node)["spec"]["taints"][-1]["key"] == "team"
    edit(stack, pools={"gpu": {"image": "ubuntu-2404-kube-v1.36.8-c", "holdUpgrade": None, "taints": None}})


def test_a_rotated_password_reaches_the_cloud_controllers_secret(stack):
    kubectl = stack.kubectl(stack.outputs()["nutanixClusters.train.kubeconfig"])

    def password():
        data = kubectl.get("secret", "nutanix-ccm-credentials", "--namespace=kube-system")["data"]
        return json.loads(base64.b64decode(data["credentials"]))[0]["data"]["prismCentral"]["password"]

    before = ready_machines(stack)
    assert password() == samples.CANARY
    stack.set_secret("gpufleet:credentials.addons.password", "rotated")
    stack.up()
    wait_for("the new password", lambda: password() == "rotated")
    assert ready_machines(stack) == before


def test_a_pool_that_is_one_short_fails_up_though_cluster_api_calls_it_available(stack):
    stack.cloud(stock={"nvidia-l4": 1})
    edit(stack, pools={"gpu": {"replicas": 2}}, createTimeoutSeconds=25)
    output = stack.up(ok=False).output
    # No cause is given, since a Nutanix cluster reads the machines of CAPX, and these are CAPG's.
    assert "missing: pool gpu has 1 available" in output and "has no VM" in output
    conditions = stack.api.get(stack.path("clusters", "train"))["status"]["conditions"]
    assert {each["type"]: each["status"] for each in conditions}["WorkersAvailable"] == "True"
    stack.destroy()
    stack.assert_nothing_left()
