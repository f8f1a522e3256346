"""A new user's path: `init`, `doctor`, `pulumi up` and the smoke Job, with the real CAPG under its role."""

import json
import subprocess

import yaml

from gpufleet.gcp.access.roles import role_named
from sandbox import smoke
from sandbox.handle import CONTEXT
from tests.e2e.harness import NO_OPERATOR


def findings(stack, **environment):
    ran = stack.gpufleet("doctor", "--json", stack.file, **environment)
    gaps = [each for each in json.loads(ran.stdout)["findings"] if each["verdict"] == "gap"]
    assert ran.returncode == bool(gaps), ran.stderr
    return gaps


def mend(stack, gap):
    subprocess.run(["bash", "-o", "pipefail", "-c", gap["fix"]], env=stack.environment, check=True)


def test_from_the_wheel_to_a_job_and_back_to_nothing(new_stack, installed, wheel, tmp_path):
    stack = new_stack(virtualenv=installed)

    def gpufleet(*arguments):
        command = [installed / "bin/gpufleet", *arguments]
        return subprocess.check_output(command, cwd=stack.folder, env=stack.environment, text=True)

    flags = "--project", stack.id, "--region", "us-central1", "--gpu", "l4", "--context", CONTEXT, "--yes"
    gpufleet("init", "gcp", tmp_path, *flags, "--no-access", "--trial", "--name", "first")
    assert (tmp_path / "requirements.txt").read_text() == f"gpufleet[gcp] @ {wheel.as_uri()}\n"
    (stack.folder / "__main__.py").write_text((tmp_path / "__main__.py").read_text())
    stack.set(yaml.safe_load((tmp_path / "Pulumi.dev.yaml").read_text())["config"])
    # The tests share one management cluster.
    stack.set({"gpufleet:gcpClusters": {"gpu": {"namespace": stack.id}}})
    assert "0 gaps" in gpufleet("doctor", stack.file)
    # The simulator knows only one caller, so the preview's own questions would also be held to CAPG's role.
    assert stack.preview().warnings == []
    stack.set({"gpufleet:gcpClusters": {"gpu": {"liveChecks": False}}})
    stack.cloud(permissions=role_named("capg").permissions)
    assert stack.up().warnings == []
    kubectl = stack.kubectl(stack.outputs()["gcpClusters.gpu.kubeconfig"])
    kubectl("apply", "-f", str(tmp_path / "gpu-smoke-job.yaml"))
    assert smoke.completed_on(kubectl, "gpu-smoke").offers == {"nvidia.com/gpu": 1}
    stack.set({"gpufleet:gcpClusters": {"gpu": {"pools": {"main": {"machineType": "g2-standard-8"}}}}})
    stack.up()
    assert "g2-standard-8" in [vm["machineType"] for vm in stack.vms("first-main").values()]
    stack.destroy()
    stack.assert_nothing_left()
    assert stack.cloud()["denied"] == []


def test_the_commands_that_doctor_prints_give_all_the_rights_that_a_run_needs(new_stack, tmp_path):
    stack = new_stack()
    stack.add_gcp_cluster(
        namespace=f"{stack.id}-new", machineDefaults={"image": None, "os": "ubuntu-24.04"}, **NO_OPERATOR
    )
    stack.edit_pool("gpu", autoscaling={"min": 0, "max": 1})
    (gap,) = findings(stack)
    mend(stack, gap)
    assert findings(stack) == []
    stack.by_hand("create", "serviceaccount", "newcomer")
    kubeconfig = json.loads(stack.sandbox.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": stack.by_hand("create", "token", "newcomer").strip()}
    (theirs := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    (gap,) = findings(stack, KUBECONFIG=str(theirs))
    assert "newcomer lacks rights on" in gap["text"] and "machinedeployments/scale" in gap["text"]
    mend(stack, gap)
    assert findings(stack, KUBECONFIG=str(theirs)) == []
    stack.environment["KUBECONFIG"] = str(theirs)
    (warning,) = stack.up().warnings
    assert "may not list GCPCluster in other namespaces" in warning
    assert stack.gpufleet("status", stack.file).returncode == 0
    stack.edit_pool("gpu", autoscaling=None, machineType="g2-standard-8")
    assert stack.up().warnings == []
    stack.destroy()
    assert not stack.cloud()["documents"]


def test_gaps_in_the_controllers_the_class_and_the_cloud(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, machineDefaults={"image": "no-such-ubuntu-2404"})
    stack.set({"gpufleet:nutanixClusters": {"edge": stack.nutanix_cluster()}})
    stack.set_prism_logins("not-a-password")
    stack.cloud(disabled_apis=["compute.googleapis.com"], quota={"NVIDIA_L4_GPUS": 0})
    for label, version in ("cluster-api", "v1.12.8"), ("infrastructure-gcp", "v1.10.0"):
        stack.by_hand("create", "deployment", label, f"--image=registry.invalid/cluster-api:{version}")
        stack.by_hand("label", "deployment", label, f"cluster.x-k8s.io/provider={label}")
        flags = [{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["--leader-elect"]}]
        stack.by_hand("patch", "deployment", label, "--type=json", f"--patch={json.dumps(flags)}")
    try:
        gaps = findings(stack)
        texts = "\n".join(gap["text"] for gap in gaps)
        for words in (
            "cluster-api is not running",
            "infrastructure-gcp v1.10.0 is too old",
            "not found: infrastructure-nutanix",
            "has no ClusterClass",
            "compute.googleapis.com is not enabled",
            "NVIDIA_L4_GPUS",
            "does not exist",
        ):
            assert words in texts
        mend(stack, next(gap for gap in gaps if "runs without ClusterTopology" in gap["text"]))
        assert not any("runs without" in gap["text"] for gap in findings(stack))
    finally:
        stack.by_hand("delete", "deployments", "--all")
