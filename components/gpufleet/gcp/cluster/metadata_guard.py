"""Keeps Pods from the VM's user data, which holds the registries' logins and, on a control plane, the CA's key.

Google's metadata server gives that to anyone on the VM. So a Pod's calls to it are led through nginx, which passes the
rest on. Pods on the host's network, such as the cloud controller's, call it directly.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpufleet.capi.addons import checked_image, resource_set
from gpufleet.capi.node_setup import NodeSetup
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.system_objects import daemon_set, system_object
from gpufleet.checks.report import At
from gpufleet.gcp.cluster.args import MetadataGuardArgs
from gpufleet.pins import pins
from gpufleet.values.trees import Json, digest
from gpufleet.values.yaml_writer import to_yaml

ROLE = "metadata-guard"
_CONFIG = Path(__file__).parent / "scripts/metadata-guard.conf"
_SERVER = "169.254.169.254"
# No other machine can reach a link-local address, so the node's token is offered to none.
_PROXY, _PROXY_PORT = "169.254.169.252", 9988
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# The address is also the VM's DNS server. The mangle table comes before every rule of the CNI's.
_CLOSE = "mangle", f"FORWARD -d {_SERVER} -p tcp ! --dport 53 -j DROP"
_DIVERT = "nat", f"PREROUTING -d {_SERVER} -p tcp --dport 80 -j DNAT --to-destination {_PROXY}:{_PROXY_PORT}"


def resolve_metadata_guard(args: MetadataGuardArgs, at: At) -> str | None:
    """Returns the proxy's image, or None if the guard is off."""
    image = checked_image(args.get("image"), pins().metadata_guard_image, at.image)
    return image if args.get("enabled", True) else None


def closed_from_boot() -> NodeSetup:
    """Closes the server to Pods at each boot, so that none can read it before the proxy's own Pod has started."""
    return NodeSetup(boot_commands=[f"{_ensured(*_CLOSE)} || true"])


def render_metadata_guard(render: Renderer, image: str, node_files: Mapping[str, str]) -> Sequence[KubeObject]:
    """Returns the objects that deliver the guard. It also gives `node_files` to the nodes that were made without."""
    manifest = to_yaml(
        *_guard(ROLE, image, node_files, on_control_plane=False),
        *_guard(f"{ROLE}-control-plane", image, node_files, on_control_plane=True),
    )
    return resource_set(render, ROLE, manifest, awaited=True)


def _guard(name: str, image: str, node_files: Mapping[str, str], *, on_control_plane: bool) -> list[Json]:
    """A control plane's account can read user data through Compute Engine's API, so its Pods get no token either."""
    config = _CONFIG.read_text(encoding="utf-8").replace("ACCOUNT_IS_OPEN", "0" if on_control_plane else "1")
    steps = [f"ip address replace {_PROXY}/32 dev lo", _ensured(*_CLOSE), _ensured(*_DIVERT)]
    for path, content in node_files.items():
        folder, file = shlex.quote(path.rpartition("/")[0]), shlex.quote(path)
        steps.append(f"[ -e {file} ] || {{ mkdir -p {folder}; printf %s {shlex.quote(content)} >{file}; }}")
    divert = {
        "name": "divert",
        "image": image,
        # The node's own iptables is the one that matches its kernel and its other rules.
        "command": ["chroot", "/host", "/bin/sh", "-ec", "\n".join(["PATH=$PATH:/usr/sbin:/sbin", *steps])],
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    }
    proxy = {
        "name": "proxy",
        "image": image,
        "command": ["nginx", "-e", "stderr", "-c", "/config/nginx.conf", "-g", "daemon off;"],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    nodes = [{"key": _CONTROL_PLANE, "operator": "Exists" if on_control_plane else "DoesNotExist"}]
    selection = {"nodeSelectorTerms": [{"matchExpressions": nodes}]}
    pod = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selection}},
        "automountServiceAccountToken": False,
        "initContainers": [divert],
        "containers": [proxy],
        "volumes": [
            {"name": "host", "hostPath": {"path": "/"}},
            {"name": "config", "configMap": {"name": name}},
            {"name": "tmp", "emptyDir": {"medium": "Memory"}},
        ],
    }
    return [
        system_object("v1", "ServiceAccount", name),
        system_object("v1", "ConfigMap", name, data={"nginx.conf": config}),
        daemon_set(name, "system-node-critical", pod, {"gpufleet/config": digest(config)}),
    ]


def _ensured(table: str, rule: str) -> str:
    return f"iptables -w -t {table} -C {rule} 2>/dev/null || iptables -w -t {table} -I {rule}"
