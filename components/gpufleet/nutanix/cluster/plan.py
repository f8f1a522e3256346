"""A checked cluster, with every default filled in."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.gpu_operator import GpuOperator, resolve_gpu_operator
from gpufleet.capi.networks import resolve_network
from gpufleet.capi.scaling import Size
from gpufleet.capi.settings import ClusterSettings, control_plane_args, resolve_settings, with_machine_defaults
from gpufleet.inputs.credentials import CredentialsArgs, require
from gpufleet.inputs.names import is_dns_name
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.cluster.args import ControlPlaneEndpointArgs, NutanixClusterArgs, RegistryArgs
from gpufleet.nutanix.cluster.nodes import (
    LONGEST_CLUSTER_AND_POOL,
    NutanixPool,
    resolve_node_machine,
    resolve_nutanix_pool,
    with_own_image,
)
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.machine import Machine

_MOST_REGISTRIES = 32


@dataclass(frozen=True)
class Registry:
    url: str
    role: str
    credentials: CredentialsArgs | None


@dataclass(frozen=True)
class ClusterPlan:
    settings: ClusterSettings
    cluster_class: str
    prism: PrismEndpoint
    host: str
    port: int
    storage_container: str | None
    registries: Sequence[Registry]
    control_plane: Machine
    control_plane_replicas: int
    control_plane_at: At
    pools: Sequence[NutanixPool]
    gpu_operator: GpuOperator
    live_checks: bool

    @property
    def demands(self) -> list[Demand]:
        settings, replicas = self.settings, self.control_plane_replicas
        plane = Demand(
            name=f"{settings.entry}/control-plane",
            prism=self.prism,
            machine=self.control_plane,
            size=Size(replicas, replicas),
            vm_names=rf"{settings.name}(-[a-z0-9]{{5}}){{2}}",
            live_checks=self.live_checks,
            cluster=settings,
            at=self.control_plane_at,
        )
        pools = (
            replace(
                plane,
                name=f"{settings.entry}/{each.pool.name}",
                machine=each.machine,
                size=each.pool.size,
                vm_names=each.node_names,
                rollout=each.pool.rollout,
                held=each.pool.held,
                at=each.pool.at,
            )
            for each in self.pools
        )
        return [plane, *pools]


def resolve_cluster(entry: str, args: NutanixClusterArgs, at: At) -> ClusterPlan:
    # CAREN's preflight refuses a /24.
    network = resolve_network(args, at, default_services="10.128.0.0/12", smallest=23)
    settings = resolve_settings(entry, args, at, network=network, longest_name=LONGEST_CLUSTER_AND_POOL - 1)
    prism = resolve_endpoint(args["prism"], at.prism)
    if "storage_container" in args:
        prism = _usable_by_csi(prism, at.prism.credentials)
    plane_args, plane_at = control_plane_args(args, at)
    plane = resolve_node_machine(with_own_image(plane_args, args.get("control_plane", {})), settings, plane_at)
    if plane.vcpus < 2:
        plane_at.vcpu_sockets.error("control-plane", "kubeadm needs 2 vCPUs on a control plane; raise this")
    pools = []
    for name, own in sorted(args.get("pools", {}).items()):
        pool_args, pool_at = with_machine_defaults(args, own, at, at.pools[name])
        pools.append(resolve_nutanix_pool(name, with_own_image(pool_args, own), settings, pool_at))
    network.check_room_for(plane_args["replicas"] + sum(pool.pool.size.max for pool in pools), 24, at)
    cluster_class = args.get("cluster_class", "nutanix-quick-start")
    if not is_dns_name(cluster_class):
        at.cluster_class.error("name", f"{quoted(cluster_class)} is not a ClusterClass name; see `kubectl get cc`")
    host, port = _api_address(args["control_plane_endpoint"], prism, settings, at.control_plane_endpoint)
    return ClusterPlan(
        settings=settings,
        cluster_class=cluster_class,
        prism=prism,
        host=host,
        port=port,
        storage_container=args.get("storage_container"),
        registries=_registries(args.get("registries", []), at.registries),
        control_plane=plane,
        control_plane_replicas=plane_args["replicas"],
        control_plane_at=plane_at,
        pools=pools,
        gpu_operator=resolve_gpu_operator(
            args.get("driver", {}),
            args.get("addons", {}).get("gpu_operator", {}),
            [pool.pool for pool in pools],
            at,
            cluster_has_nfd=True,
            vgpu_needs_license=True,
        ),
        live_checks=args.get("live_checks", True),
    )


def _usable_by_csi(prism: PrismEndpoint, at: At) -> PrismEndpoint:
    def without_colon(text: str, at: At) -> str:
        if ":" in text:
            at.error(
                "credentials",
                "the CSI driver joins the user name and password with ':' and cannot escape it; "
                "use a login without one, or remove `storageContainer`",
            )
        return text

    return replace(
        prism, username=at.checked(prism.username, without_colon), password=at.checked(prism.password, without_colon)
    )


def _api_address(
    args: ControlPlaneEndpointArgs, prism: PrismEndpoint, settings: ClusterSettings, at: At
) -> tuple[str, int]:
    host = args["host"].strip().lower()
    if not is_dns_name(host) or (re.fullmatch(r"[0-9.]+", host) and not _as_network(host)):
        at.host.error("endpoint", f"{quoted(host)} is not an IPv4 address or a DNS name; leave out scheme and port")
    elif host == prism.host:
        at.host.error("endpoint", f"{host} is Prism Central's own address; use a free one in the nodes' subnet")
    for address, owner in (host, "the control plane"), (prism.host, "Prism Central"):
        if single := _as_network(address):
            settings.network.check_clear_of(single, f"{owner}'s address, {address}", settings.at)
    return host, at.port.within(args.get("port", 6443), 1, 65535)


def _as_network(host: str) -> ipaddress.IPv4Network | None:
    try:
        return ipaddress.IPv4Network(ipaddress.IPv4Address(host))
    except ValueError:
        return None


def _registries(args: Sequence[RegistryArgs], at: At) -> list[Registry]:
    if len(args) > _MOST_REGISTRIES:
        at.error("registry", f"CAREN takes at most {_MOST_REGISTRIES} registries; remove some")
    registries: dict[str, Registry] = {}
    for index, entry in enumerate(args):
        url = entry["url"].strip().rstrip("/")
        url = url if "://" in url else f"https://{url}"
        match = re.fullmatch(r"https?://([A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-\w./]*)?)", url, re.ASCII)
        if not match or len(url) > 150:
            at[index].url.error("url", "expected a registry's URL with no login in it, like https://docker.io")
            continue
        slug = "dockerhub" if match[1] == "docker.io" else re.sub(r"[^a-z0-9]+", "-", match[1].lower())
        if slug in registries:
            at[index].url.error("registry", f"this is {registries[slug].url} again; keep one")
        credentials = None
        if "credentials" in entry:
            credentials = require(entry["credentials"], at[index].credentials, "username", "password")
        registries[slug] = Registry(url, f"{slug}-credentials", credentials)
    return [registries[slug] for slug in sorted(registries)]
