import pulumi
from gpufleet.acme.args import AcmeClusterArgs
from gpufleet.acme.plan import AcmePlan
from gpufleet.acme.section import SECTION

from gpufleet.capi.objects import Manifests
from gpufleet.management.apply.declare import DeclaredCluster
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry


class AcmeCluster(Component[AcmePlan, Manifests]):
    """A cluster on Acme."""

    kubeconfig: pulumi.Output[str | None]
    """An administrator's kubeconfig."""

    def __init__(self, name: str, args: AcmeClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[AcmePlan, Manifests], rendered: Manifests) -> None:
        self.kubeconfig = DeclaredCluster(self, rendered, entry.live).kubeconfig()
