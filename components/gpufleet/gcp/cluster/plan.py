"""A checked cluster, with every default filled in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.addons import resolve_image
from gpufleet.capi.autoscaler import Autoscaler, resolve_autoscaler
from gpufleet.capi.bindings import off_unless_written, warn_of_stale
from gpufleet.capi.calico import calico_chart, check_calico_version
from gpufleet.capi.charts import Chart, resolve_chart
from gpufleet.capi.containerd import check_registries
from gpufleet.capi.gpu_health import GpuHealth, resolve_gpu_health
from gpufleet.capi.gpu_operator import GpuOperator, gives_pools_own_sharing_configs, resolve_gpu_operator
from gpufleet.capi.lacks import Lack, lacks_of
from gpufleet.capi.machine_defaults import control_plane_args, with_machine_defaults, without_nulls
from gpufleet.capi.networks import resolve_network
from gpufleet.capi.node_steward import resolve_steward
from gpufleet.capi.objects import Manifests
from gpufleet.capi.own_charts import resolve_own_charts, warn_of_charts_that_cannot_run
from gpufleet.capi.own_manifests import OwnManifest, resolve_own_manifests
from gpufleet.capi.packages import Packages, resolve_packages
from gpufleet.capi.patch_rules import check_patches
from gpufleet.capi.pool import check_first_names
from gpufleet.capi.proxy import Proxy, resolve_proxy
from gpufleet.capi.registries import Registry, resolve_registries
from gpufleet.capi.settings import ClusterSettings, resolve_settings
from gpufleet.capi.versions import check_released
from gpufleet.checks.credentials import CredentialsArgs, Encrypted, require
from gpufleet.checks.references import Links, Reference, reference_to
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.access.plan import AccessPlan
from gpufleet.gcp.cluster.access import check_access, resolve_account
from gpufleet.gcp.cluster.adoption import ADDONS, DEFAULTS, adopt_control_plane, adopt_pool
from gpufleet.gcp.cluster.args import GcpAdoptArgs, GcpClusterArgs, GcpControlPlaneArgs, ImageAddonArgs
from gpufleet.gcp.cluster.artifact_registry import check_keyless, keyless_prefixes
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.gcp.cluster.firewall import Firewall, resolve_firewall
from gpufleet.gcp.cluster.internal_endpoint import resolve_api_sources
from gpufleet.gcp.cluster.local_ssds import check_mounted
from gpufleet.gcp.cluster.metadata_guard import resolve_metadata_guard
from gpufleet.gcp.cluster.network import Vpc, resolve_vpc
from gpufleet.gcp.cluster.nodes import ClusterContext, ControlPlane, GcpPool, resolve_control_plane, resolve_gcp_pool
from gpufleet.gcp.cluster.storage import Storage, resolve_storage
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.places import resolve_region
from gpufleet.nvidia.args import DriverSource
from gpufleet.nvidia.driver import check_secure_boot
from gpufleet.pins import pins
from gpufleet.values.outputs import TextInput

_CLOUD_CONTROLLER = "registry.k8s.io/cloud-provider-gcp/cloud-controller-manager"
# Upstream's tools/push-images builds the releases before this one for amd64 alone.
_FIRST_CLOUD_CONTROLLER_FOR_ARM = 34


@dataclass(frozen=True)
class ClusterPlan:
    settings: ClusterSettings
    project: str
    region: str
    vpc: Vpc
    firewall: Firewall
    proxy: Proxy | None
    registries: Sequence[Registry]
    packages: Packages | None
    """What machines with no image install, if there are any."""
    access: Reference[AccessPlan] | None
    credentials: CredentialsArgs | None
    control_plane: ControlPlane
    pools: Sequence[GcpPool]
    cloud_controller_image: str | None
    autoscaler: Autoscaler | None
    cni: Chart | None
    storage: Storage | None
    gpu_operator: GpuOperator
    gpu_health: GpuHealth | None
    metadata_guard_image: str | None
    steward_image: str | None
    own_charts: list[Chart]
    own_manifests: Sequence[OwnManifest]
    lacks: Sequence[Lack]

    def capg_key(self, links: Links) -> TextInput | None:
        """None if CAPG uses its own identity."""
        if self.access and self.access.target.has_key:
            return self.access.id_in(links)
        return self.credentials["service_account_key"] if self.credentials else None


def plan_cluster(entry: str, args: GcpClusterArgs, at: At) -> ClusterPlan:
    region = resolve_region(args["region"], at.region)
    project = resolve_project(args["project"], at.project)
    network = resolve_network(args, at, default_services="10.96.0.0/12", smallest=24)
    # CAPG names an instance group <cluster>-apiserver-<zone>, in 63 characters.
    settings = resolve_settings(
        entry, args, at, infrastructure=CAPG, network=network, longest_name=63 - len(f"-apiserver-{region}-ai1a")
    )
    addons, driver = args.get("addons", {}), args.get("driver", {})
    adopt: GcpAdoptArgs = without_nulls(args.get("adopt", {}))
    if settings.is_adopted:
        addons = off_unless_written(addons, ADDONS)
    reference = reference_to(AccessPlan, args.get("access_ref"))
    if access := reference.target if reference else None:
        check_access(access, args, at, has_storage="storage" in addons and addons["storage"].get("enabled", True))
    registries = resolve_registries(args.get("registries", []), settings.waivers, at.registries)
    context = ClusterContext(
        settings=settings,
        project=project,
        region=region,
        service_account=(
            resolve_account(args["service_account"], access, at.service_account) if "service_account" in args else None
        ),
        access=access,
        own_sharing_configs=gives_pools_own_sharing_configs(driver, addons.get("gpu_operator", {})),
        has_gpu_health=addons.get("gpu_health", {}).get("enabled", True),
        pulls_as_itself=bool(keyless_prefixes(registries)),
    )
    defaults = args.get("machine_defaults", {})
    plane_args, plane_at = control_plane_args(
        defaults, args.get("control_plane", GcpControlPlaneArgs()), at.control_plane
    )
    adopted = adopt_control_plane(adopt, {**args, **plane_args}, settings.name, at.adopt) if "adopt" in args else None
    control_plane = resolve_control_plane(plane_args, context, adopted, plane_at)
    resolved, bound = [], adopt.get("pools", {})
    for name, own in sorted(args.get("pools", {}).items()):
        pool_args, pool_at = with_machine_defaults(defaults, own, at.pools[name])
        first = pool_args.get("renamed_from", name)
        adopted_pool = adopt_pool(bound[first], pool_args, at.adopt.pools[first]) if first in bound else None
        resolved.append(resolve_gcp_pool(name, pool_args, context, control_plane, adopted_pool, pool_at))
    pools = [pool for pool, _ in resolved]
    mounts = {pool.pool.name: pool.mount for pool in pools}
    check_mounted(defaults, [control_plane.mount, *mounts.values()], at.machine_defaults)
    check_mounted(args.get("control_plane", {}), [control_plane.mount], at.control_plane)
    for name, own in args.get("pools", {}).items():
        check_mounted(own, [mounts[name]], at.pools[name])
    check_first_names([pool.pool for pool in pools], at)
    if adopted:
        warn_of_stale(bound, {each.pool.first_name for each in pools}, at.adopt.pools)
        _check_deployment_names(pools, at)
    vpc_args = args.get("network", {})
    vpc = resolve_vpc(vpc_args, settings, project, region, at.network)
    most_nodes = control_plane.settings.replicas + sum(pool.pool.size.max for pool in pools)
    network.check_room_for(most_nodes, 26, at)
    vpc.check_room_for(most_nodes, at.network)
    proxy = (
        resolve_proxy(args["proxy"], network, at.proxy).bypassed_for(vpc.local_addresses) if "proxy" in args else None
    )
    operator = resolve_gpu_operator(
        driver,
        addons.get("gpu_operator", {}),
        settings,
        [pool.pool for pool in pools],
        [node for _, node in resolved if node],
        at,
        proxy=proxy,
        cluster_has_nfd=False,
        vgpu_needs_license=False,
    )
    _check_drivers(pools, operator, at)
    api_sources = resolve_api_sources(vpc_args.get("api_from", []), control_plane, vpc, settings, at.network.api_from)
    check_registries(registries, at.registries)
    check_keyless(
        registries,
        [
            (control_plane.kubelet, control_plane.settings.place),
            *((each.pool.kubelet, each.pool.place) for each in pools),
        ],
        at,
    )
    waivers = control_plane.machine.waivers
    groups = {each.pool.name: list(each.deployments.values()) for each in pools}
    autoscaler = resolve_autoscaler(
        addons.get("autoscaler", {}), settings, [pool.pool for pool in pools], groups, waivers, at.addons.autoscaler
    )
    cni = resolve_chart(calico_chart(settings, vpc.mtu), addons.get("cni", {}), waivers, at.addons.cni)
    if cni:
        check_calico_version(cni, waivers, at.addons.cni.version)
    packages = _packages(args, settings, [control_plane, *pools], at)
    check_released(settings.version, waivers, at.kubernetes_version, is_downloaded=bool(packages))
    ours: dict[str, Chart | bool | None] = {
        "cni": cni,
        "gpu-operator": operator.chart,
        "autoscaler": bool(autoscaler),
        "node-feature-discovery": operator.runs_nfd,
    }
    own_charts = resolve_own_charts(addons.get("charts", {}), settings, ours, at.addons.charts)
    warn_of_charts_that_cannot_run(own_charts, [each.pool for each in pools], at.addons.charts)
    return ClusterPlan(
        settings=settings,
        project=project,
        region=region,
        vpc=vpc,
        firewall=resolve_firewall(api_sources, vpc_args.get("ssh_from", []), vpc, settings, at.network),
        proxy=proxy,
        registries=registries,
        packages=packages,
        access=reference,
        credentials=_google_credentials(args["credentials"], at.credentials) if "credentials" in args else None,
        control_plane=control_plane,
        pools=[replace(each, pool=operator.with_sharing_taint(each.pool)) for each in pools],
        cloud_controller_image=_cloud_controller(addons.get("cloud_controller", {}), settings, control_plane, at),
        autoscaler=autoscaler,
        cni=cni,
        storage=(resolve_storage(addons["storage"], pools, at.addons.storage) if "storage" in addons else None),
        gpu_operator=operator,
        gpu_health=resolve_gpu_health(
            addons.get("gpu_health", {}), [each.pool for each in pools], at.addons.gpu_health
        ),
        metadata_guard_image=resolve_metadata_guard(addons.get("metadata_guard", {}), at.addons.metadata_guard),
        steward_image=resolve_steward(
            addons.get("node_steward", {}), settings, [each.pool for each in pools], at.addons.node_steward
        ),
        own_charts=own_charts,
        own_manifests=resolve_own_manifests(addons.get("manifests", []), at.addons.manifests),
        lacks=list(lacks_of(adopted.binding, DEFAULTS, addons, control_plane.settings, [each.pool for each in pools]))
        if adopted
        else [],
    )


def check_rendered(plan: ClusterPlan, manifests: Manifests, at: At) -> None:
    check_patches(manifests, plan.control_plane.machine.waivers, at, plan.control_plane.patches)


def _check_deployment_names(pools: Sequence[GcpPool], at: At) -> None:
    owners: dict[str, tuple[str, str]] = {}
    for pool, zone, name in ((each.pool, *item) for each in pools for item in each.deployments.items()):
        if (owner := owners.setdefault(name, (pool.name, zone))) != (pool.name, zone):
            at.move_to(pool.place).error(
                Rule.ADOPT, f"pool {owner[0]} has the MachineDeployment {name} too; give the new pool another name"
            )


def _packages(
    args: GcpClusterArgs, settings: ClusterSettings, nodes: Sequence[ControlPlane | GcpPool], at: At
) -> Packages | None:
    if not any(each.image.is_stock for each in nodes):
        for key in sorted(args.keys() & {"package_mirror", "package_signing_key"}):
            getattr(at, key).error(Rule.PACKAGES, "every machine has an `image`, and installs nothing; remove this")
        return None
    if not (version := settings.version):
        return None
    return resolve_packages(version, args.get("package_mirror"), args.get("package_signing_key"), at)


def _cloud_controller(args: ImageAddonArgs, settings: ClusterSettings, plane: ControlPlane, at: At) -> str | None:
    image = resolve_image(
        args, _CLOUD_CONTROLLER, pins().cloud_controller_tags, settings.version, at.addons.cloud_controller
    )
    is_older = settings.version and settings.version.minor < _FIRST_CLOUD_CONTROLLER_FOR_ARM
    if image and "image" not in args and is_older and plane.machine.hardware.series.arch == "arm64":
        at.control_plane.machine_type.error(
            Rule.CONTROL_PLANE,
            f"Google's cloud controller has no Arm image before Kubernetes 1.{_FIRST_CLOUD_CONTROLLER_FOR_ARM}, "
            "so no node would become ready; use an x86 machine type, "
            "or set `addons.cloudController.image` to a build of your own",
        )
    return image


def _check_drivers(pools: Sequence[GcpPool], operator: GpuOperator, at: At) -> None:
    driver = operator.driver
    for pool in pools:
        if pool.pool.gpus and pool.image.is_stock and driver.source is DriverSource.IMAGE:
            at.driver.source.error(
                Rule.DRIVER, f"pool {pool.pool.name} boots a stock image, which has no driver; use `source: operator`"
            )
        if pool.pool.gpus and pool.machine.secure_boot:
            check_secure_boot(driver, at.move_to(pool.pool.place).shielded_vm.secure_boot)
        if pool.machine.hardware.workstation and driver.source is DriverSource.OPERATOR and not driver.repository:
            at.move_to(pool.pool.place).gpu.type.warn(
                Rule.DRIVER,
                "you pay for workstation features that the operator's driver lacks; use `driver.source` image",
            )


def _google_credentials(credentials: CredentialsArgs, at: At) -> CredentialsArgs:
    def json_key(text: str, at: At) -> str:
        try:
            valid = isinstance(text, Encrypted) or "type" in json.loads(text)
        except (ValueError, TypeError, RecursionError):
            valid = False
        if not valid:
            at.error(Rule.CREDENTIALS, "`serviceAccountKey` is not a Google credential; give the key file's JSON text")
        return text

    key: TextInput = at.checked(require(credentials, at, "service_account_key")["service_account_key"], json_key)
    return {"service_account_key": key}
