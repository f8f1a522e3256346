"""A cluster's pools and machines, summed up from a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi.diagnosis import Finding, diagnose
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.snapshot import Snapshot, condition
from gpufleet.inputs.trees import Json

_CONTROL_PLANE = "control-plane"


@dataclass(frozen=True)
class MachineStatus:
    name: str
    pool: str
    phase: str
    version: str | None
    ready: bool
    current: bool
    gpus: int


@dataclass(frozen=True)
class PoolStatus:
    name: str
    desired: int
    machines: int
    ready: int
    current: int
    gpus: int

    @property
    def settled(self) -> bool:
        return self.desired == self.machines == self.ready == self.current


@dataclass(frozen=True)
class ClusterStatus:
    name: str
    state: str
    pools: list[PoolStatus]
    machines: list[MachineStatus]
    findings: list[Finding]


def cluster_status(name: str, snapshot: Snapshot, infrastructure_kind: str) -> ClusterStatus:
    infrastructure = {item["metadata"]["name"]: item for item in snapshot.of("GCPMachine", "NutanixMachine")}
    machines = [_machine(machine, infrastructure) for machine in snapshot.of("Machine")]
    owners = snapshot.of("KubeadmControlPlane", "MachineDeployment")
    desired: dict[str, int] = {}
    for owner in owners:
        pool = _pool_of(owner["spec"].get("template", {}))
        desired[pool] = desired.get(pool, 0) + owner["spec"].get("replicas", 0)
    pools = [_pool(pool, count, [one for one in machines if one.pool == pool]) for pool, count in desired.items()]
    findings = diagnose(snapshot, infrastructure_kind)
    clusters = snapshot.of("Cluster")
    observed = all(
        owner.get("status", {}).get("observedGeneration") == owner["metadata"]["generation"] for owner in owners
    )
    if findings:
        state = "stuck"
    elif not clusters:
        state = "absent"
    elif "deletionTimestamp" in clusters[0]["metadata"]:
        state = "deleting"
    else:
        state = "ready" if pools and observed and all(pool.settled for pool in pools) else "changing"
    return ClusterStatus(name, state, pools, machines, findings)


def _pool_of(item: Json) -> str:
    return str(item.get("metadata", {}).get("labels", {}).get(POOL_LABEL, _CONTROL_PLANE))


def _machine(machine: Json, infrastructure: Mapping[str, Json]) -> MachineStatus:
    spec = infrastructure.get(machine["spec"]["infrastructureRef"]["name"], {}).get("spec", {})
    return MachineStatus(
        name=machine["metadata"]["name"],
        pool=_pool_of(machine),
        phase=machine.get("status", {}).get("phase", "Pending"),
        version=machine["spec"].get("version"),
        ready=condition(machine, "NodeReady").get("status") == "True"
        and "deletionTimestamp" not in machine["metadata"],
        current=condition(machine, "UpToDate").get("status") != "False",
        gpus=len(spec.get("gpus", [])) + sum(gpu["count"] for gpu in spec.get("guestAccelerators", [])),
    )


def _pool(name: str, desired: int, machines: list[MachineStatus]) -> PoolStatus:
    return PoolStatus(
        name=name,
        desired=desired,
        machines=len(machines),
        ready=sum(machine.ready for machine in machines),
        current=sum(machine.current for machine in machines),
        gpus=sum(machine.gpus for machine in machines if machine.ready),
    )
