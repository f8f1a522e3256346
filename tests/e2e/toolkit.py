"""NVIDIA's real toolkit installer and the real containerd, in a scratch folder that stands for a node's disk."""

import subprocess

from gpufleet.capi.packages import CONTAINERD_CONFIG
from sandbox import namespaces, tools
from sandbox.workload.pods import environment_of

_CRI = {2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime", 4: "io.containerd.cri.v1.runtime"}
# image-builder writes version 2 for containerd 1, and version 3 for containerd 2. Version 4 is containerd 2.3's own.
ROOT_CONFIGS = {
    version: f"""\
version = {version}
imports = ["/etc/containerd/conf.d/*.toml"]
[plugins."{cri}".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
    for version, cri in _CRI.items()
} | {"a stock image's": CONTAINERD_CONFIG}
# The installer copies these from its own image, and runs none of them.
_ARTIFACTS = [
    *(f"usr/bin/nvidia-{name}" for name in ("cdi-hook", "container-cli", "container-runtime-hook", "ctk")),
    *(f"usr/bin/nvidia-container-runtime{mode}" for mode in ("", ".cdi", ".legacy")),
    *(f"usr/lib64/libnvidia-container{part}.so.1" for part in ("", "-go")),
]
# There is no daemon to restart, and no device to describe.
_WITHOUT_HARDWARE = {
    "NO_DAEMON": "true",
    "RUNTIME_RESTART_MODE": "none",
    "CDI_ENABLED": "false",
    "CREATE_DEVICE_NODES": "none",
    "TOOLKIT_SOURCE_ROOT": "/artifacts",
}


def configure_containerd(pod, root_config, folder):
    """Runs the installer with the Pod's variables and mounts. Returns how containerd then loads its configuration."""
    programs, host, image = tools.CONTAINER_RUNTIME.install() / "bin", folder / "host", folder / "image"
    for path, content in {
        host / "etc/containerd/config.toml": root_config,
        **{image / "artifacts" / name: "" for name in _ARTIFACTS},
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o755)
    on_host = namespaces.SYSTEM | {"/usr/local/bin/containerd": programs / "containerd"}

    container = pod["spec"]["containers"][0]
    host_paths = {
        volume["name"]: volume["hostPath"]["path"] for volume in pod["spec"]["volumes"] if "hostPath" in volume
    }
    mounts = {
        mount["mountPath"]: host / host_paths[mount["name"]].lstrip("/")
        for mount in container["volumeMounts"]
        if mount["name"] in host_paths
    }
    for source in mounts.values():
        source.mkdir(parents=True, exist_ok=True)
    read_only = namespaces.SYSTEM | {f"/host{path}": source for path, source in on_host.items()}
    installer = namespaces.confined(
        ["/installer"], read_only | {"/installer": programs / "nvidia-ctk-installer"}, {"/": image, **mounts}
    )
    search_path = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
    installed = run(installer, search_path | environment_of(pod, container) | _WITHOUT_HARDWARE)
    assert installed.returncode == 0, installed.stderr
    return run(namespaces.confined(["containerd", "config", "dump"], on_host, {"/": host}), search_path)


def run(command, variables):
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
