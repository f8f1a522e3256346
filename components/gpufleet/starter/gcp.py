"""A first stack on Google Cloud."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpufleet.gcp.offers import Offer
from gpufleet.pins import pins
from gpufleet.starter.project import CLUSTER, Choices, Starter
from gpufleet.values.wording import listing
from gpufleet.values.yaml_writer import inline

_SPOT = "  # Google can stop a spot VM at any time, and does not sell this machine on demand."
_OF_THE_KEY = (
    "`pulumi up` makes a service account key, which organisations made since May 2024 forbid by default. "
    "`gpufleet doctor` reads your project's policy, and prints the command for an exception."
)
_OWN_ACCOUNTS = """\
      # Cluster API acts as its own identity, unless `credentials` names a key under gpufleet:credentials.
      # Machines run as the project's default account. To use others, set both of these, since the control plane
      # would otherwise share the workers' account:
      #   serviceAccount: workers@PROJECT.iam.gserviceaccount.com
      #   under `controlPlane`, serviceAccount: control-plane@PROJECT.iam.gserviceaccount.com"""


@dataclass(frozen=True)
class GcpAnswers:
    project: str
    choices: Choices
    makes_accounts: bool

    def starter(self, offers: list[Offer]) -> Starter:
        """The cheapest that draws no problem, on demand before spot. Failing that, the one with the fewest."""
        seen = []
        for candidate in self._candidates(offers):
            report = candidate.checked()[1]
            if not report.problems:
                return candidate
            seen.append((report.failed, len(report.problems), candidate))
        return min(seen, key=lambda each: each[:2])[2]

    def _candidates(self, offers: list[Offer]) -> Iterator[Starter]:
        fewest = min(offer.hardware.gpu_count for offer in offers)
        smallest = sorted((offer for offer in offers if offer.hardware.gpu_count == fewest), key=Offer.order)
        for provisioning in "standard", "spot":
            for offer in smallest:
                sections = self._access() + self._cluster(offer, provisioning)
                yield Starter(self.choices.context, sections, notice=_OF_THE_KEY if self.makes_accounts else None)

    def _access(self) -> str:
        if not self.makes_accounts:
            return ""
        return f"""\
  # The project's APIs, and least-privilege accounts for Cluster API, the control plane and the workers.
  gpufleet:gcpAccess:
    {CLUSTER}:
      name: {inline(self.choices.name)}
      project: {inline(self.project)}
      # Cluster API logs in with this key. Organisations made since May 2024 forbid keys unless a project has an
      # exception, and `gpufleet doctor` tells you whether yours does. On GKE, `capgPrincipals` needs no key.
      capgKey: true
"""

    def _cluster(self, offer: Offer, provisioning: str) -> str:
        hardware, (zone, *others) = offer.hardware, offer.zones
        also = f"  # It is also sold in {listing(others, 'and')}." if others else ""
        return f"""\
  gpufleet:gcpClusters:
    {CLUSTER}:
{self.choices.cluster_keys}\
      project: {inline(self.project)}
      region: {offer.region}
      kubernetesVersion: {pins().kubernetes_version}
{f"      accessRef: {CLUSTER}" if self.makes_accounts else _OWN_ACCOUNTS}
      # With no `image`, a node boots Google's Ubuntu, and installs Kubernetes.
      machineDefaults: {{os: ubuntu-24.04}}
      pools:
        main:
          machineType: {hardware.machine_type}
          gpu: {{type: {hardware.accelerator}, count: {hardware.gpu_count}}}
          zones: [{zone}]{also}
          provisioning: {provisioning}{_SPOT if provisioning == "spot" else ""}
          replicas: 1  # Or, in its place, `autoscaling: {{min: 0, max: 4}}`.
"""
