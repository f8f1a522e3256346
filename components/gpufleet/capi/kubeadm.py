"""kubeadm's configuration for nodes whose cloud controller is external. It is hashed, so a change rolls nodes."""

from collections.abc import Mapping

from gpufleet.capi.api_server import ApiServer
from gpufleet.capi.cloud_init import jinja_literal
from gpufleet.capi.flags import LONGEST_VALUE
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.labels import in_domain, joined
from gpufleet.capi.node_setup import NodeSetup
from gpufleet.capi.pool import Pool
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json, pruned

# A cloud controller finds a Node's VM by its name, which is the host's name without the domain.
_VM_NAME = '{{ ds.meta_data.local_hostname.split(".")[0] }}'
_EXTERNAL_CLOUD = {"name": "cloud-provider", "value": "external"}
# The only labels under kubernetes.io and k8s.io that kubelet will start with.
_KUBELET_DOMAINS = ("kubelet.kubernetes.io", "node.kubernetes.io")
_KUBELET_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"topology.kubernetes.io/{name}" for name in ("zone", "region")),
}


def worker_bootstrap(pool: Pool, setup: NodeSetup) -> Json:
    labels = [{"name": "node-labels", "value": joined(pool.unsynced_labels)}] if pool.unsynced_labels else []
    registration = {
        "name": _VM_NAME,
        "kubeletExtraArgs": [_EXTERNAL_CLOUD, *labels, *_flags({**setup.kubelet_flags, **pool.kubelet.flags})],
        "taints": [taint.manifest for taint in (*pool.taints, *pool.startup_taints)],
    }
    return pruned({"joinConfiguration": {"nodeRegistration": registration}}) | setup.manifest


def control_plane_bootstrap(kubelet: Kubelet, api_server: ApiServer, setup: NodeSetup) -> Json:
    flags = _flags({**setup.kubelet_flags, **kubelet.flags})
    node = {
        "nodeRegistration": {"name": _VM_NAME, "kubeletExtraArgs": [_EXTERNAL_CLOUD, *flags]},
        # A cloud's new load balancer can take many minutes to pass traffic, and kubeadm's versions differ in which of
        # these they wait for it under. If `init` and `join` had different ones, the first machine would roll at once.
        "timeouts": {"controlPlaneComponentHealthCheckSeconds": 1200, "kubernetesAPICallSeconds": 1200},
    }
    return {
        "clusterConfiguration": {
            **pruned({"apiServer": {"extraArgs": _flags(api_server.flags), "certSANs": list(api_server.cert_names)}}),
            "controllerManager": {"extraArgs": [_EXTERNAL_CLOUD, {"name": "allocate-node-cidrs", "value": "false"}]},
        },
        "initConfiguration": node,
        "joinConfiguration": node,
        **(setup + api_server.setup).manifest,
    }


def check_kubelet_labels(pool: Pool, at: At) -> None:
    """Refuses labels that would keep kubelet from starting, for a pool whose labels go into kubelet's flags."""
    for key in pool.unsynced_labels:
        reserved = in_domain(key, "kubernetes.io", "k8s.io")
        if reserved and key not in _KUBELET_LABELS and not in_domain(key, *_KUBELET_DOMAINS):
            at[key].error(
                Rule.LABEL,
                "kubelet will not start with this label, and Cluster API does not copy it; use your own domain, "
                "node-role.kubernetes.io or node-restriction.kubernetes.io",
            )
    if (length := len(joined(pool.unsynced_labels))) > LONGEST_VALUE:
        at.error(Rule.LABEL, f"these take {length} characters, and kubelet's flag holds {LONGEST_VALUE}; drop some")


def _flags(flags: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": jinja_literal(value)} for name, value in flags.items()]
