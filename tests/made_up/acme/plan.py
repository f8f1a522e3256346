from dataclasses import dataclass

from gpufleet.acme.args import AcmeClusterArgs

from gpufleet.capi.control_plane_settings import ControlPlaneSettings, resolve_control_plane_settings
from gpufleet.capi.infrastructure import Cause, Infrastructure
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.networks import resolve_network
from gpufleet.capi.objects import Manifests
from gpufleet.capi.patch_rules import check_patches
from gpufleet.capi.pool import Pool, resolve_pool
from gpufleet.capi.scaling import resolve_rollout
from gpufleet.capi.settings import ClusterSettings, resolve_settings
from gpufleet.checks.claims import Claim
from gpufleet.checks.losses import Modelled
from gpufleet.checks.report import At
from gpufleet.checks.waivers import Waivers
from gpufleet.machines.sizes import resolve_size

ACME = Infrastructure(
    name="the Acme provider",
    api_version="infrastructure.cluster.x-k8s.io/v1",
    cluster_kind="AcmeCluster",
    machine_kind="AcmeMachine",
    gpus_in=lambda spec: 0,
    causes=[Cause("sold out", "stock-out", "wait")],
    fixed_in=lambda item: {},
    modelled={"spec.size": Modelled("size")},
    claims_of=lambda item: [Claim(f"the address {item['spec'].get('address')}", "set another `address`")],
)


@dataclass(frozen=True)
class AcmePlan:
    settings: ClusterSettings
    control_plane: ControlPlaneSettings
    address: str
    pools: list[tuple[Pool, str]]
    """Each with the size of its machines."""


def plan_cluster(entry: str, args: AcmeClusterArgs, at: At) -> AcmePlan:
    network = resolve_network(args, at, default_services="10.96.0.0/12", smallest=24)
    pools = []
    for name, own in args["pools"].items():
        pool_at = at.pools[name]
        pool = resolve_pool(
            name,
            own,
            pool_at,
            size=resolve_size(own, pool_at),
            rollout=resolve_rollout(own.get("rollout", {}), pool_at.rollout),
            cards=None,
            gpu_taint=False,
            own_sharing_config=False,
            has_gpu_health=False,
            kubelet=Kubelet(),
            waivers=Waivers(()),
        )
        pools.append((pool, own.get("size", "small")))
    settings = resolve_settings(entry, args, at, infrastructure=ACME, network=network, longest_name=40)
    control_plane = resolve_control_plane_settings({"replicas": 1}, at.control_plane, is_adopted=False)
    return AcmePlan(settings, control_plane, args["address"], pools)


def check_rendered(plan: AcmePlan, manifests: Manifests, at: At) -> None:
    check_patches(manifests, Waivers(()), at)
