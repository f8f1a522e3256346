"""The steps of `kubeadm init` that a real `kubeadm join` relies on, run against a workload cluster's API server."""

import subprocess
from pathlib import Path

import yaml

from sandbox import namespaces, tools
from sandbox.compute.user_data import UserData
from sandbox.processes import closed_network


def prepare_for_joins(control_plane: UserData, kubeconfig: Path, folder: Path) -> None:
    """Uploads the configuration, and publishes what a bootstrap token needs."""
    cluster = control_plane.kubeadm["ClusterConfiguration"]
    # Without these, kubeadm would look at this machine for its address and its container runtime.
    init = {
        "apiVersion": cluster["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": control_plane.registration["name"], "criSocket": "unix:///none"},
    }
    (config := folder / "kubeadm.yaml").write_text(yaml.safe_dump_all([cluster, init]))
    files = {"/kubeadm": tools.KUBERNETES.install() / "bin/kubeadm", "/config": config, "/kubeconfig": kubeconfig}
    for phase in ["upload-config", "all"], ["bootstrap-token", "--skip-token-print"]:
        command = ["/kubeadm", "init", "phase", *phase, "--config=/config", "--kubeconfig=/kubeconfig"]
        subprocess.run(
            namespaces.confined(command, namespaces.SYSTEM | files, network=True), env=closed_network(), check=True
        )
