import pulumi

from gpufleet.capi.declare import DeclaredCluster
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.cluster.manifests import prepare_cluster
from gpufleet.gcp.live import check_live
from gpufleet.inputs.accept import accept


class GcpCluster(pulumi.ComponentResource):
    """A GPU Kubernetes cluster on Google Cloud, declared in a Cluster API management cluster."""

    endpoint: pulumi.Output[str | None]
    """The Kubernetes API's URL. With `wait: false`, absent until a refresh."""
    kubeconfig: pulumi.Output[str | None]
    """An administrator's kubeconfig, as a secret. Absent with `wait: false`."""

    def __init__(self, name: str, args: GcpClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        manifests, opts = accept(
            name, args, opts, GcpClusterArgs, prepare_cluster, lambda manifests: check_live(manifests.plan.demands)
        )
        super().__init__("gpufleet:index:GcpCluster", name, None, opts)
        declared = DeclaredCluster(self, manifests)
        self.endpoint = declared.endpoint()
        self.kubeconfig = declared.kubeconfig()
        self.register_outputs({"endpoint": self.endpoint, "kubeconfig": self.kubeconfig})
