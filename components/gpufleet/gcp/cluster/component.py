import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.gcp.cluster.section import SECTION
from gpufleet.management.apply.declare import DeclaredCluster
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry


class GcpCluster(Component[ClusterPlan, Manifests]):
    """A GPU Kubernetes cluster on Google Cloud, declared in a Cluster API management cluster."""

    endpoint: pulumi.Output[str | None]
    """The Kubernetes API's URL. With `wait: false`, absent until a refresh."""
    kubeconfig: pulumi.Output[str | None]
    """An administrator's kubeconfig, as a secret. With `wait: false`, a new cluster has none until a later run."""

    def __init__(self, name: str, args: GcpClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[ClusterPlan, Manifests], rendered: Manifests) -> None:
        declared = DeclaredCluster(self, rendered, entry.live)
        self.endpoint = declared.endpoint()
        self.kubeconfig = declared.kubeconfig()
