import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.management.apply.declare import DeclaredCluster
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.cluster.plan import ClusterPlan
from gpufleet.nutanix.cluster.section import SECTION
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry


class NutanixCluster(Component[ClusterPlan, Manifests]):
    """A GPU Kubernetes cluster on Nutanix, declared in a management cluster that runs CAREN."""

    endpoint: pulumi.Output[str]
    """The Kubernetes API's URL."""
    kubeconfig: pulumi.Output[str | None]
    """An administrator's kubeconfig, as a secret. With `wait: false`, a new cluster has none until a later run."""

    def __init__(self, name: str, args: NutanixClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[ClusterPlan, Manifests], rendered: Manifests) -> None:
        self.kubeconfig = DeclaredCluster(self, rendered, entry.live).kubeconfig()
        self.endpoint = pulumi.Output.from_input(f"https://{entry.plan.host}:{entry.plan.port}")
