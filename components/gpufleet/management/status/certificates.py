"""When a control plane's certificates expire, after which its API stops answering."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from gpufleet.management.client.snapshot import Snapshot
from gpufleet.management.status.diagnosis import Finding
from gpufleet.values.trees import value_at

_NOTICE = timedelta(days=30)


@dataclass(frozen=True)
class Certificates:
    """Both values are dates in ISO form."""

    expire: str
    """The earliest of the control plane's machines."""
    renewed: str | None
    """When Cluster API will replace that machine. None if it is not told to."""

    def __str__(self) -> str:
        renewal = f"they are renewed from {self.renewed} on" if self.renewed else "nothing renews them"
        return f"the control plane's certificates expire on {self.expire}, and {renewal}"


def certificates_of(snapshot: Snapshot) -> Certificates | None:
    """Returns None until Cluster API has read the date from a machine."""
    times = [value_at(machine, "status.certificatesExpiryDate") for machine in snapshot.of("Machine")]
    if not (dates := [date.fromisoformat(time[:10]) for time in times if time]):
        return None
    plane = next(iter(snapshot.of("KubeadmControlPlane")), None)
    days = value_at(plane, "spec.rollout.before.certificatesExpiryDays")
    return Certificates(str(min(dates)), str(min(dates) - timedelta(days=days)) if days else None)


def expiring(certificates: Certificates | None, snapshot: Snapshot) -> Iterator[Finding]:
    """Yields a finding if they expire soon, and no renewal is still to come."""
    today = snapshot.taken.date()
    if not certificates or date.fromisoformat(certificates.expire) - today > _NOTICE:
        return
    if not certificates.renewed:
        advice = "run `pulumi up`, with `adopt.defaults: true` if the cluster is adopted"
        yield Finding("control-plane", "certificates", str(certificates), advice)
    elif date.fromisoformat(certificates.renewed) < today:
        yield Finding("control-plane", "certificates", str(certificates), "see why the control plane does not roll")
