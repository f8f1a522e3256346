"""Jobs that the simulated kubelet keeps running until a test ends them."""

import json

from sandbox.processes import wait_for

POOL = "node.cluster.x-k8s.io/pool"


class Job:
    """A Job of one Pod that sleeps, on a node of a pool. It is running by the time that this returns."""

    def __init__(self, stack, name, pool="gpu", *, node=None, gpus=0):
        self.name, self._kubectl = name, stack.kubectl()
        container = {"name": "train", "image": "trainer.invalid/train", "command": ["sleep", "infinity"]}
        pod = {
            "restartPolicy": "Never",
            "nodeSelector": {"kubernetes.io/hostname": node} if node else {POOL: pool},
            "tolerations": [{"key": key, "operator": "Exists"} for key in ("nvidia.com/gpu", "team")],
            "containers": [container | ({"resources": {"limits": {"nvidia.com/gpu": gpus}}} if gpus else {})],
        }
        spec = {"backoffLimit": 0, "template": {"spec": pod}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        self._kubectl("apply", "-f", "-", stdin=json.dumps(job))
        (running,) = wait_for(f"the Pod of Job {name}", self._running_pods, 300, pause=1)
        self.pod, self.node = running["metadata"]["name"], running["spec"]["nodeName"]

    @property
    def is_running(self):
        """Whether its first Pod still runs, and nobody has begun to evict it."""
        return [pod["metadata"]["name"] for pod in self._running_pods()] == [self.pod]

    def end(self):
        """Its Pod succeeds and, as in a real cluster, stays until the Job is deleted."""
        patch = json.dumps({"status": {"phase": "Succeeded"}})
        self._kubectl("patch", "pod", self.pod, "--subresource=status", "--type=merge", f"--patch={patch}")

    def _running_pods(self):
        pods = self._kubectl.get("pods", "-l", f"job-name={self.name}", "--field-selector=status.phase=Running")
        return [pod for pod in pods["items"] if "deletionTimestamp" not in pod["metadata"]]


def node_named(stack, name):
    return stack.kubectl().get("node", name)


def status_of(stack):
    """Returns the exit code of `gpufleet status`, and what it says of the one cluster."""
    ran = stack.gpufleet("status", stack.file, "--json")
    (cluster,) = json.loads(ran.stdout)["clusters"]
    return ran.returncode, cluster


def wait_until_replaced(stack, node, size, prefix="train-gpu"):
    """Waits, with no run of Pulumi, until a node has gone and the cluster is ready with a pool of this size."""
    wait_for(f"{node} to go", lambda: node not in stack.vms(), 240, pause=2)
    watched = stack.gpufleet("status", stack.file, "--watch", "--timeout=240")
    assert watched.returncode == 0, watched.stdout[-3000:] + watched.stderr
    assert len(stack.vms(prefix)) == size


def wait_for_idle_marks(stack, count):
    """The steward looks every few seconds, which is far less than a person takes from a Job's start to an edit."""

    def marked():
        machines = stack.api.get(stack.path("machines"))["items"]
        return sum("cluster.x-k8s.io/delete-machine" in each["metadata"].get("annotations", {}) for each in machines)

    wait_for("the steward's marks", lambda: marked() == count, 60, pause=1)


def kill_vm(stack, name):
    zone = stack.vms()[name]["zone"].rpartition("/")[2]
    stack.sandbox.compute.create(f"/simulator/projects/{stack.id}/zones/{zone}/instances/{name}/preempt", {})


def fault_of(stack, node):
    conditions = node_named(stack, node)["status"]["conditions"]
    return next((each["status"] for each in conditions if each["type"] == "GpuUnhealthy"), None)
