import pulumi

from gpufleet.capi.declare import DeclaredCluster
from gpufleet.inputs.accept import accept
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.cluster.manifests import prepare_cluster
from gpufleet.nutanix.live import check_live


class NutanixCluster(pulumi.ComponentResource):
    """A GPU Kubernetes cluster on Nutanix, declared in a management cluster that runs CAREN."""

    endpoint: pulumi.Output[str]
    """The Kubernetes API's URL."""
    kubeconfig: pulumi.Output[str | None]
    """An administrator's kubeconfig, as a secret. Absent with `wait: false`."""

    def __init__(self, name: str, args: NutanixClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        manifests, opts = accept(
            name,
            args,
            opts,
            NutanixClusterArgs,
            prepare_cluster,
            lambda manifests: check_live(manifests.plan.demands),
            live_by_default=True,
        )
        super().__init__("gpufleet:index:NutanixCluster", name, None, opts)
        self.kubeconfig = DeclaredCluster(self, manifests).kubeconfig()
        self.endpoint = pulumi.Output.from_input(f"https://{manifests.plan.host}:{manifests.plan.port}")
        self.register_outputs({"endpoint": self.endpoint, "kubeconfig": self.kubeconfig})
