"""A checked cluster, with every default filled in."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.addons import Chart, resolve_chart
from gpufleet.capi.gpu_operator import GpuOperator, resolve_gpu_operator
from gpufleet.capi.networks import resolve_network
from gpufleet.capi.scaling import Size
from gpufleet.capi.settings import ClusterSettings, control_plane_args, resolve_settings, with_machine_defaults
from gpufleet.gcp.cluster.args import GcpClusterArgs, ImageAddonArgs
from gpufleet.gcp.cluster.network import Vpc, resolve_vpc
from gpufleet.gcp.cluster.nodes import ControlPlane, GcpPool, Placement, resolve_control_plane, resolve_gcp_pool
from gpufleet.gcp.demand import Demand
from gpufleet.gcp.identities import service_account_email
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.places import resolve_region
from gpufleet.inputs.credentials import CredentialsArgs, Encrypted, require
from gpufleet.inputs.later import Text, TextInput
from gpufleet.inputs.names import Version
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted
from gpufleet.nvidia.args import DriverSource
from gpufleet.nvidia.driver import check_secure_boot

# Images by Kubernetes minor. The autoscaler reads Cluster API's v1beta2 references from 1.33.6 on.
_CLOUD_CONTROLLER = "registry.k8s.io/cloud-provider-gcp/cloud-controller-manager"
_CLOUD_CONTROLLER_TAGS = {30: "v30.0.0", 32: "v32.2.5", 33: "v33.1.1", 34: "v34.2.0", 35: "v35.0.0", 36: "v36.0.7"}
_AUTOSCALER = "registry.k8s.io/autoscaling/cluster-autoscaler"
_AUTOSCALER_TAGS = {33: "v1.33.6", 34: "v1.34.3", 35: "v1.35.2", 36: "v1.36.1"}


@dataclass(frozen=True)
class ClusterPlan:
    settings: ClusterSettings
    project: str
    region: str
    vpc: Vpc
    credentials: CredentialsArgs | None
    service_account: Text | None
    control_plane: ControlPlane
    pools: Sequence[GcpPool]
    cloud_controller_image: str | None
    autoscaler_image: str | None
    cni: Chart | None
    gpu_operator: GpuOperator
    live_checks: bool

    @property
    def demands(self) -> list[Demand]:
        def demand(name: str, machine: Machine, image: Text, size: Size, zones: Sequence[str], at: At) -> Demand:
            return Demand(
                name=f"{self.settings.entry}/{name}",
                machine=machine,
                image=image,
                size=size,
                project=self.project,
                region=self.region,
                zones=zones,
                vm_names=rf"{self.settings.name}-{name}-[a-z0-9]+-\w{{5}}-\w{{5}}",
                live_checks=self.live_checks,
                credentials=self.credentials,
                at=at,
            )

        plane = self.control_plane
        size = Size(plane.replicas, plane.replicas)
        return [
            demand("control-plane", plane.machine, plane.image, size, plane.zones, self.settings.at.control_plane),
            *(demand(p.pool.name, p.machine, p.image, p.pool.size, list(p.sizes), p.pool.at) for p in self.pools),
        ]


def resolve_cluster(entry: str, args: GcpClusterArgs, at: At) -> ClusterPlan:
    region = resolve_region(args["region"], at.region)
    project = resolve_project(args["project"], at.project)
    network = resolve_network(args, at, default_services="10.96.0.0/12", smallest=24)
    # CAPG names an instance group <cluster>-apiserver-<zone>, in 63 characters.
    settings = resolve_settings(entry, args, at, network=network, longest_name=63 - len(f"-apiserver-{region}-ai1a"))
    placement = Placement(settings, project, region)
    plane_args, plane_at = control_plane_args(args, at)
    control_plane = resolve_control_plane(plane_args, placement, plane_at)
    pools = []
    for name, own in sorted(args.get("pools", {}).items()):
        pool_args, pool_at = with_machine_defaults(args, own, at, at.pools[name])
        pools.append(resolve_gcp_pool(name, pool_args, placement, pool_at))
    network.check_room_for(control_plane.replicas + sum(pool.pool.size.max for pool in pools), 26, at)
    addons = args.get("addons", {})
    operator = resolve_gpu_operator(
        args.get("driver", {}),
        addons.get("gpu_operator", {}),
        [pool.pool for pool in pools],
        at,
        cluster_has_nfd=False,
        vgpu_needs_license=False,
    )
    _check_drivers(pools, operator)
    autoscaler = addons.get("autoscaler", {}) if any(pool.pool.size.autoscaled for pool in pools) else None
    return ClusterPlan(
        settings=settings,
        project=project,
        region=region,
        vpc=resolve_vpc(args.get("network", {}), settings, project, at.network),
        credentials=_google_credentials(args["credentials"], at.credentials) if "credentials" in args else None,
        service_account=(
            at.service_account.checked(args["service_account"], service_account_email)
            if "service_account" in args
            else None
        ),
        control_plane=control_plane,
        pools=pools,
        cloud_controller_image=_addon_image(
            addons.get("cloud_controller", {}),
            _CLOUD_CONTROLLER,
            _CLOUD_CONTROLLER_TAGS,
            settings.version,
            at.addons.cloud_controller,
        ),
        autoscaler_image=_addon_image(
            autoscaler, _AUTOSCALER, _AUTOSCALER_TAGS, settings.version, at.addons.autoscaler
        ),
        cni=resolve_chart(_calico(settings), addons.get("cni", {}), at.addons.cni),
        gpu_operator=operator,
        live_checks=args.get("live_checks", False),
    )


def _calico(settings: ClusterSettings) -> Chart:
    """Calico with IP-in-IP, which is what CAPG's own tests boot."""
    pods = settings.network.pods
    pool = {"cidr": str(pods), "encapsulation": "IPIP", "natOutgoing": "Enabled"}
    values = {
        "installation": {"cni": {"type": "Calico"}, "calicoNetwork": {"bgp": "Enabled", "ipPools": [pool]}},
        "goldmane": {"enabled": False},
        "whisker": {"enabled": False},
    }
    return Chart("tigera-operator", "tigera-operator", "https://docs.tigera.io/calico/charts", "v3.31.4", values)


def _addon_image(
    args: ImageAddonArgs | None, repository: str, tags: Mapping[int, str], version: Version | None, at: At
) -> str | None:
    if args is None or version is None or not args.get("enabled", True):
        return None
    if "image" in args:
        if not re.fullmatch(r"[a-z0-9][\w.:/@-]{0,500}", args["image"], re.ASCII):
            at.image.error("image", f"{quoted(args['image'])} is not an image; write it like {repository}:TAG")
        return args["image"]
    nearest = min(tags, key=lambda minor: abs(minor - version.minor))
    if nearest != version.minor:
        at.image.warn("version", f"no release is pinned for {version}, so {tags[nearest]} runs; set an image to choose")
    return f"{repository}:{tags[nearest]}"


def _check_drivers(pools: Sequence[GcpPool], operator: GpuOperator) -> None:
    driver = operator.driver
    for pool in pools:
        if pool.pool.gpus and pool.machine.secure_boot:
            check_secure_boot(driver, pool.pool.at.shielded_vm.secure_boot)
        if pool.machine.hardware.workstation and driver.source is DriverSource.OPERATOR and not driver.repository:
            pool.pool.at.gpu.type.warn(
                "driver", "you pay for workstation features that the operator's driver lacks; use `driver.source` image"
            )


def _google_credentials(credentials: CredentialsArgs, at: At) -> CredentialsArgs:
    def json_key(text: str, at: At) -> str:
        try:
            valid = isinstance(text, Encrypted) or "type" in json.loads(text)
        except (ValueError, TypeError, RecursionError):
            valid = False
        if not valid:
            at.error("credentials", "`serviceAccountKey` is not a Google credential; give the key file's JSON text")
        return text

    key: TextInput = at.checked(require(credentials, at, "service_account_key")["service_account_key"], json_key)
    return {"service_account_key": key}
