"""Asks Compute Engine what the catalog cannot know. A question that cannot be asked is only a warning."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.demand import Demand
from gpufleet.gcp.live_network import (
    check_control_plane_zones,
    check_network,
    check_no_such_cluster,
    check_route_to_packages,
)
from gpufleet.gcp.login import UnreachableError
from gpufleet.gcp.quota import check_quota


def ask_google(demands: Sequence[Demand], config: Mapping[str, object]) -> None:
    default_project = config.get("gcp:project") or os.environ.get("GOOGLE_PROJECT")
    by_project: dict[str, list[Demand]] = defaultdict(list)
    for demand in demands:
        if project := demand.project or default_project:
            by_project[str(project)].append(demand)
        else:
            demand.at.warn(Rule.LIVE_CHECK, "not checked, since the project is not known; set `project`")
    for project, members in by_project.items():
        try:
            _check_project(Compute(_key_of(members)), project, members)
        except CloudError as error:
            members[0].at.warn(Rule.LIVE_CHECK, f"project {project} was not checked: {error}")


def _key_of(demands: Sequence[Demand]) -> str | None:
    keys = (demand.credentials["service_account_key"] for demand in demands if demand.credentials)
    return next((key for key in keys if isinstance(key, str) and not isinstance(key, Encrypted)), None)


def _check_project(compute: Compute, project: str, demands: Sequence[Demand]) -> None:
    for demand in demands:
        for check in (
            check_no_such_cluster,
            _check_zones,
            _check_image,
            _check_reservation,
            check_network,
            check_route_to_packages,
            check_control_plane_zones,
        ):
            with _warning_if_refused(demand.at):
                check(compute, project, demand)
    with _warning_if_refused(demands[0].at):
        check_quota(compute, project, demands)


@contextlib.contextmanager
def _warning_if_refused(at: At) -> Iterator[None]:
    """Turns a refused call into a warning, so that one missing permission does not stop the other checks."""
    try:
        yield
    except UnreachableError:
        raise
    except CloudError as error:
        at.warn(Rule.LIVE_CHECK, f"not fully checked: {error}")


def _check_zones(compute: Compute, project: str, demand: Demand) -> None:
    hardware = demand.machine.hardware
    for zone in demand.zones:
        place = {"project": project, "zone": zone}
        missing = None
        if compute.get("MachineTypes", machine_type=hardware.machine_type, **place) is None:
            missing = hardware.machine_type
        elif hardware.attached and not compute.get("AcceleratorTypes", accelerator_type=hardware.accelerator, **place):
            missing = hardware.accelerator
        if missing:
            demand.at.zones.error(Rule.ZONE, f"project {project} has no {missing} in {zone}; use another zone")


def _check_image(compute: Compute, project: str, demand: Demand) -> None:
    match = isinstance(demand.image, str) and re.fullmatch(r"projects/(.+)/global/images/(family/)?(.+)", demand.image)
    if not match:
        return
    owner, is_family, name = match.groups()
    if is_family:
        image = compute.get("Images", "get_from_family", project=owner, family=name)
    else:
        image = compute.get("Images", project=owner, image=name)
    if image is None:
        demand.at.image.error(Rule.IMAGE, f"{demand.image} does not exist; see `gcloud compute images list`")
    elif image.disk_size_gb > demand.machine.disk_gib:
        demand.at.boot_disk.size_gib.error(Rule.DISK_SIZE, f"{name} needs {image.disk_size_gb} GiB; use at least that")


def _check_reservation(compute: Compute, project: str, demand: Demand) -> None:
    if not demand.reservation:
        return
    match = re.match(r"(?:projects/([^/]+)/reservations/)?([^/]+)", demand.reservation)
    assert match
    owner, name = match[1] or project, match[2]
    found = [compute.get("Reservations", project=owner, zone=zone, reservation=name) for zone in demand.zones]
    if not (reservations := [reservation.specific_reservation for reservation in found if reservation]):
        demand.at.error(
            Rule.RESERVATION, f"there is no reservation {name} in {', '.join(demand.zones)}; check its zone"
        )
        return
    hardware = demand.machine.hardware
    wanted = f"{hardware.machine_type} with {hardware.cards}" if hardware.attached else hardware.machine_type
    for reserved in reservations:
        shape = reserved.instance_properties
        gpus = [f" with {gpu.accelerator_count} x {gpu.accelerator_type}" for gpu in shape.guest_accelerators]
        offered = shape.machine_type + ("".join(gpus) if hardware.series.takes_gpus else "")
        if offered != wanted:
            demand.at.error(Rule.RESERVATION, f"reservation {name} is for {offered}, not {wanted}; make them match")
            return
    if (count := sum(reserved.count for reserved in reservations)) < demand.size.max:
        report = demand.at.error if count < demand.size.min else demand.at.warn
        report(Rule.RESERVATION, f"reservation {name} holds {count} VMs, not {demand.size.max}; ask for fewer")
