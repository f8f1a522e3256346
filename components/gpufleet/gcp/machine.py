"""A checked Compute Engine machine, as pools and templates share it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers, allowed_rules
from gpufleet.gcp.args import GcpVmArgs, Provisioning, ShieldedVmArgs
from gpufleet.gcp.hardware import Hardware, resolve_hardware
from gpufleet.gcp.kms_keys import kms_key_path
from gpufleet.gcp.places import check_sold_in
from gpufleet.values.outputs import Text
from gpufleet.values.wording import listing, quoted, suggestion

DISK_TYPES = (
    "pd-standard",
    "pd-balanced",
    "pd-ssd",
    "pd-extreme",
    "hyperdisk-balanced",
    "hyperdisk-balanced-high-availability",
    "hyperdisk-extreme",
    "hyperdisk-ml",
    "hyperdisk-throughput",
)
LARGEST_DISK_GIB = 65_536
_MOST_LOCAL_SSDS_WITH_T4 = 16
LOCAL_SSD_GIB = 375
_SMALLEST_DRIVER_DISK_GIB = 40
_FOR_NODES = (Provisioning.STANDARD, Provisioning.SPOT, Provisioning.PREEMPTIBLE)


@dataclass(frozen=True)
class Disk:
    type: str
    size_gib: int


@dataclass(frozen=True)
class ShieldedVm:
    secure_boot: bool
    vtpm: bool
    integrity_monitoring: bool


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    provisioning: Provisioning
    disk_type: str
    disk_gib: int
    kms_key: Text | None
    local_ssds: int
    shielded: ShieldedVm | None
    """None when every option is Google's default."""
    waivers: Waivers

    @property
    def interruptible(self) -> bool:
        return self.provisioning in (Provisioning.SPOT, Provisioning.PREEMPTIBLE)

    @property
    def secure_boot(self) -> bool:
        return bool(self.shielded and self.shielded.secure_boot)

    @property
    def terminates_on_maintenance(self) -> bool:
        """Only an on-demand VM with no GPU can live-migrate. A type that we cannot describe may have one."""
        hardware = self.hardware
        migratable = hardware.shape and not hardware.gpu_count and not hardware.machine_type.endswith("-metal")
        return not (migratable and self.provisioning is Provisioning.STANDARD)

    def check_zones(self, zones: Mapping[str, At]) -> None:
        model = self.hardware.model
        for zone, at in zones.items():
            check_sold_in(self.hardware, zone, self.waivers, at)
            allowed = not model or (zone in (model.local_ssd_only_in or [zone]) and zone not in model.local_ssd_not_in)
            if self.local_ssds and not allowed:
                message = f"{self.hardware.accelerator} takes no local SSD in {zone}; use another zone"
                self.waivers.refuse(at, Rule.LOCAL_SSD, message)


def resolve_machine(args: GcpVmArgs, at: At, *, reserved: bool = False, is_node: bool = False) -> Machine:
    scopes = [Lifted.GCP_MACHINE, *([Lifted.NODE, Lifted.GCP_NODE] if is_node else [Lifted.GCP_VMS, Lifted.VMS])]
    allowed = allowed_rules(args.get("allow", []), scopes, at.allow)
    described = [Rule.UNKNOWN_MACHINE_TYPE] if "capacity" in args else []
    waivers = Waivers([*allowed, *described], at.place)
    hardware = resolve_hardware(args, waivers, at)
    provisioning = args.get("provisioning", Provisioning.STANDARD)
    # A standard VM that consumes a reservation is not bought on demand.
    if not (reserved and provisioning is Provisioning.STANDARD):
        _check_provisioning(hardware, provisioning, waivers, at.provisioning, is_node=is_node)
    disk = args.get("boot_disk", {})
    disk_gib = disk.get("size_gib", 100 if hardware.gpu_count else 50)
    at.boot_disk.size_gib.within(disk_gib, 10, LARGEST_DISK_GIB, Rule.DISK_SIZE)
    if hardware.gpu_count and disk_gib < _SMALLEST_DRIVER_DISK_GIB:
        at.boot_disk.size_gib.warn(
            Rule.DISK_SIZE,
            f"the driver and CUDA may not fit in {disk_gib} GiB; use {_SMALLEST_DRIVER_DISK_GIB} or more",
        )
    return Machine(
        hardware=hardware,
        provisioning=provisioning,
        disk_type=_boot_disk_type(hardware, disk.get("type"), waivers, at.boot_disk.type),
        disk_gib=disk_gib,
        kms_key=at.boot_disk.kms_key.checked(disk["kms_key"], kms_key_path) if "kms_key" in disk else None,
        local_ssds=check_local_ssds(hardware, args.get("local_ssds", 0), waivers, at.local_ssds),
        shielded=_shielded(args.get("shielded_vm", {}), at.shielded_vm),
        waivers=waivers,
    )


def _known_disk_type(text: str, waivers: Waivers, at: At) -> str:
    name = text.strip().lower()
    if name not in DISK_TYPES:
        waivers.refuse(at, Rule.DISK_TYPE, f"{quoted(text)} is not a disk type; {suggestion(name, DISK_TYPES)}")
    return name


def extra_disk_type(hardware: Hardware, text: str, waivers: Waivers, at: At) -> str:
    name, series = _known_disk_type(text, waivers, at), hardware.series
    if series.exact and name.startswith("pd-") and name not in series.boot_disks:
        waivers.refuse(at, Rule.DISK_TYPE, f"{hardware.machine_type} takes no {name} disk; use {series.boot_disks[0]}")
    return name


def _boot_disk_type(hardware: Hardware, text: str | None, waivers: Waivers, at: At) -> str:
    accepted = hardware.series.boot_disks
    name = _known_disk_type(text, waivers, at) if text else accepted[0]
    if name in DISK_TYPES and name not in accepted:
        if hardware.series.exact:
            waivers.refuse(
                at, Rule.DISK_TYPE, f"{hardware.machine_type} cannot boot from {name}; use {listing(accepted)}"
            )
        else:
            at.warn(Rule.DISK_TYPE, f"{hardware.machine_type} may not boot from {name}; it takes {listing(accepted)}")
    return name


def _check_provisioning(hardware: Hardware, model: Provisioning, waivers: Waivers, at: At, *, is_node: bool) -> None:
    series = hardware.series
    if model in series.provisioning and (hardware.gpu_count or model is not Provisioning.FLEX_START):
        return
    sold = [name for name in series.provisioning if name != model and (not is_node or name in _FOR_NODES)]
    request = f"{hardware.machine_type} as {model}"
    others = listing(sold) if sold else f"an instance group, which can be {listing(series.provisioning)}"
    if model in series.doubtful:
        at.warn(Rule.PROVISIONING, f"{request} may never start: {series.doubtful[model]}; prefer {others}")
    elif series.exact and (hardware.gpu_count or model is not Provisioning.FLEX_START):
        waivers.refuse(at, Rule.PROVISIONING, f"Google does not sell {request}; use {others}")
    else:
        at.warn(Rule.PROVISIONING, f"the catalog does not say whether Google sells {request}; to be sure, use {others}")


def check_local_ssds(hardware: Hardware, count: int, waivers: Waivers, at: At) -> int:
    if not count:
        return 0
    name, shape = hardware.machine_type, hardware.shape
    counts = hardware.series.local_ssd_counts(shape.vcpus) if shape else []
    if hardware.accelerator and hardware.accelerator.startswith("nvidia-tesla-t4"):
        counts = [each for each in counts if each <= _MOST_LOCAL_SSDS_WITH_T4]
    if not shape:
        at.warn(Rule.LOCAL_SSD, f"the catalog does not say how many {name} takes; check that it takes {count}")
    elif shape.local_ssd_gib:
        waivers.refuse(at, Rule.LOCAL_SSD, f"{name} comes with {shape.local_ssd_gib} GiB of local SSD; remove this")
    elif not counts:
        message = f"no local SSD can be added to {name}; use none, or a type that comes with some"
        waivers.refuse(at, Rule.LOCAL_SSD, message)
    elif count not in counts:
        waivers.refuse(at, Rule.LOCAL_SSD, f"{name} cannot take {count}; use {listing(counts)}")
    return at.within(count, 0, 32, Rule.LOCAL_SSD)


def _shielded(args: ShieldedVmArgs, at: At) -> ShieldedVm | None:
    vtpm = args.get("vtpm", True)
    shielded = ShieldedVm(args.get("secure_boot", False), vtpm, args.get("integrity_monitoring", vtpm))
    if shielded.integrity_monitoring and not vtpm:
        at.integrity_monitoring.error(
            Rule.SHIELDED_VM, "integrity monitoring needs the vTPM; turn `vtpm` on, or this off"
        )
    return None if shielded == ShieldedVm(False, True, True) else shielded
