"""A checked cluster, with every default filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.api_server import resolve_cert_names
from gpufleet.capi.args import ApiServerArgs
from gpufleet.capi.autoscaler import Autoscaler, resolve_autoscaler
from gpufleet.capi.bindings import Binding, off_unless_written, resolve_binding, resolve_object_name, warn_of_stale
from gpufleet.capi.charts import Chart
from gpufleet.capi.control_plane_settings import ControlPlaneSettings, resolve_control_plane_settings
from gpufleet.capi.gpu_health import GpuHealth, resolve_gpu_health
from gpufleet.capi.gpu_operator import GpuOperator, gives_pools_own_sharing_configs, resolve_gpu_operator
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.lacks import Lack, lacks_of
from gpufleet.capi.machine_defaults import control_plane_args, with_machine_defaults, without_nulls
from gpufleet.capi.networks import resolve_network
from gpufleet.capi.node_steward import resolve_steward
from gpufleet.capi.objects import Manifests
from gpufleet.capi.own_charts import resolve_own_charts, warn_of_charts_that_cannot_run
from gpufleet.capi.own_manifests import OwnManifest, resolve_own_manifests
from gpufleet.capi.patch_rules import check_patches
from gpufleet.capi.patches import Budget, apply_patches
from gpufleet.capi.pool import Pool, check_first_names
from gpufleet.capi.proxy import Proxy, resolve_proxy
from gpufleet.capi.registries import Registry, resolve_registries
from gpufleet.capi.settings import ClusterSettings, resolve_settings
from gpufleet.capi.versions import check_released
from gpufleet.checks.addresses import is_host
from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.cluster.addon_login import check_shared_login, resolve_addon_login
from gpufleet.nutanix.cluster.adoption import ADDONS, CSI_SECRET, DEFAULTS, PRISM_SECRET, UNASKED
from gpufleet.nutanix.cluster.args import (
    ControlPlaneEndpointArgs,
    NutanixAddonsArgs,
    NutanixAdoptArgs,
    NutanixClusterArgs,
    NutanixControlPlaneArgs,
)
from gpufleet.nutanix.cluster.capx import CAPX, DEFAULT_CLASS
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.nutanix.cluster.failure_domains import (
    UNCHANGING_DOMAIN,
    FailureDomain,
    domain_of_pool,
    domains_of_control_plane,
    failure_domain_spec,
    resolve_failure_domains,
    warn_of_unused,
)
from gpufleet.nutanix.cluster.load_balancer import AddressRange, resolve_addresses
from gpufleet.nutanix.cluster.nodes import (
    LONGEST_CLUSTER_AND_POOL,
    NutanixPool,
    resolve_node_machine,
    resolve_nutanix_pool,
)
from gpufleet.nutanix.cluster.registries import check_mirror, check_registries
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.machine import Machine
from gpufleet.nvidia.operator import env_of
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, digest, leaves, map_at, value_at
from gpufleet.values.wording import quoted, suggestion

# CAREN's two variables, and each pool's entry, are items of the Cluster's lists, which a merge could only replace
# whole. So a patch names them by these kinds.
CLUSTER_CONFIG, WORKER_CONFIG, DEPLOYMENT = "NutanixClusterConfig", "NutanixWorkerNodeConfig", "MachineDeployment"
_ALTERNATIVES = ({"image", "image_ref"}, {"name", "device_id"})
_MOST_NTP_SERVERS = 16
_API_PORT = 6443
_ALLOW_HINT = ". If you know better, set `controlPlane.allow` to [endpoint]"


@dataclass(frozen=True)
class ClusterPlan:
    settings: ClusterSettings
    cluster_class: str
    prism: PrismEndpoint
    addon_prism: PrismEndpoint | None
    """The same Prism Central, with the add-ons' own login if they have one."""
    host: str
    port: int
    cert_names: Sequence[str]
    proxy: Proxy | None
    ntp_servers: Sequence[str]
    load_balancer: Sequence[AddressRange]
    failure_domains: Sequence[FailureDomain]
    storage_container: str | None
    registries: Sequence[Registry]
    control_plane: Machine
    control_plane_domains: Sequence[FailureDomain]
    control_plane_kubelet: Kubelet
    control_plane_waivers: Waivers
    control_plane_settings: ControlPlaneSettings
    pools: Sequence[NutanixPool]
    gpu_operator: GpuOperator
    gpu_health: GpuHealth | None
    steward_image: str | None
    autoscaler: Autoscaler | None
    own_charts: list[Chart]
    own_manifests: Sequence[OwnManifest]
    binding: Binding | None
    their_secrets: Mapping[str, str]
    """By role, the names of an adopted cluster's own Secrets."""
    lacks: Sequence[Lack]


def plan_cluster(entry: str, args: NutanixClusterArgs, at: At) -> ClusterPlan:
    # CAREN's preflight refuses a /24.
    network = resolve_network(args, at, default_services="10.128.0.0/12", smallest=23)
    settings = resolve_settings(
        entry, args, at, infrastructure=CAPX, network=network, longest_name=LONGEST_CLUSTER_AND_POOL - 1
    )
    adopt: NutanixAdoptArgs = without_nulls(args.get("adopt", {}))
    secrets = {
        role: resolve_object_name(name, "", at.adopt.secrets[role]) for role, name in adopt.get("secrets", {}).items()
    }
    logins = {PRISM_SECRET, *([CSI_SECRET] if "storage_container" in args else [])}
    prism = resolve_endpoint(args["prism"], at.prism, needs_login=not logins <= secrets.keys())
    addon_prism = resolve_addon_login(args["prism"], prism, at.prism)
    if "storage_container" in args and addon_prism:
        addon_prism = _usable_by_csi(addon_prism, at.prism.addon_credentials)
    elif "storage_container" in args:
        prism = _usable_by_csi(prism, at.prism.credentials)
    defaults, own_plane = args.get("machine_defaults", {}), args.get("control_plane", NutanixControlPlaneArgs())
    plane_args, plane_at = control_plane_args(defaults, own_plane, at.control_plane, _ALTERNATIVES)
    plane_settings = resolve_control_plane_settings(plane_args, plane_at, is_adopted=settings.is_adopted)
    domains = resolve_failure_domains(
        args.get("failure_domains", {}), settings.name, adopt.get("failure_domains", {}), at.failure_domains
    )
    if not domains and "prism_element" not in plane_args:
        at.machine_defaults.prism_element.reject(
            Rule.REQUIRED, "every machine needs a Prism Element; add its name or UUID, or set `failureDomains`"
        )
    plane_domains = domains_of_control_plane(own_plane, domains, at.failure_domains)
    plane = resolve_node_machine(
        plane_args, settings, next(iter(plane_domains), None), plane_at, is_adopted=settings.is_adopted
    )
    binding = resolve_binding(adopt, {**args, **plane_args}, UNASKED, at.adopt) if settings.is_adopted else None
    if plane.machine.vcpus < 2:
        plane_at.vcpu_sockets.error(Rule.CONTROL_PLANE, "kubeadm needs 2 vCPUs on a control plane; raise this")
    addons, driver = args.get("addons", {}), args.get("driver", {})
    if binding:
        addons = off_unless_written(addons, ADDONS)
    if driver.get("signed"):
        at.driver.signed.warn(Rule.DRIVER, "this has no effect, since no Nutanix node has Secure Boot; remove it")
    own_configs = gives_pools_own_sharing_configs(driver, addons.get("gpu_operator", {}))
    resolved = []
    for name, own in sorted(args.get("pools", {}).items()):
        pool_args, pool_at = with_machine_defaults(defaults, own, at.pools[name], _ALTERNATIVES)
        domain = domain_of_pool(own, domains, at.pools[name])
        if domains and not domain and "prism_element" not in pool_args:
            pool_at.failure_domain.error(Rule.REQUIRED, f"a pool runs in one place; {suggestion('', domains)}")
            domain = next(iter(domains.values()))
        resolved.append(
            resolve_nutanix_pool(
                name,
                pool_args,
                settings,
                domain,
                pool_at,
                own_sharing_config=own_configs,
                has_gpu_health=addons.get("gpu_health", {}).get("enabled", True),
                bound=adopt.get("pools", {}),
            )
        )
    pools = [pool for pool, _ in resolved]
    warn_of_unused(domains, [*plane_domains, *(pool.domain for pool in pools)], at.failure_domains)
    check_first_names([pool.pool for pool in pools], at)
    warn_of_stale(adopt.get("pools", {}), {each.pool.first_name for each in pools}, at.adopt.pools)
    network.check_room_for(plane_settings.replicas + sum(pool.pool.size.max for pool in pools), 24, at)
    cluster_class = args.get("cluster_class", DEFAULT_CLASS)
    if not is_dns_name(cluster_class):
        at.cluster_class.error(Rule.NAME, f"{quoted(cluster_class)} is not a ClusterClass name; see `kubectl get cc`")
    # What the user's patches add to CAREN's variable, since they may mend what a rule would report.
    added = apply_patches({"kind": CLUSTER_CONFIG, "spec": {}}, settings.patches, Budget()).final["spec"]
    host, port = _api_address(args["control_plane_endpoint"], prism, settings, at.control_plane_endpoint)
    _check_endpoint_works(host, port, added, plane.waivers, at.control_plane_endpoint)
    check_released(settings.version, plane.waivers, at.kubernetes_version, is_downloaded=False)
    hosts = {"the control plane": host, "Prism Central": prism.host}
    proxy = resolve_proxy(args["proxy"], network, at.proxy).bypassed_for(hosts.values()) if "proxy" in args else None
    operator = resolve_gpu_operator(
        driver,
        addons.get("gpu_operator", {}),
        settings,
        [pool.pool for pool in pools],
        [node for _, node in resolved if node],
        at,
        proxy=proxy,
        cluster_has_nfd=True,
        vgpu_needs_license=True,
    )
    _warn_of_patched_proxy(added, operator, at.patches)
    registries = resolve_registries(args.get("registries", []), settings.waivers, at.registries)
    check_mirror(registries, at)
    check_registries(registries, plane.waivers, at, replaced="imageRegistries" in added, secrets=secrets)
    autoscaler = _autoscaler(addons, settings, [pool.pool for pool in pools], plane.waivers, at)
    ours: dict[str, Chart | bool | None] = {
        "cni": True,
        "node-feature-discovery": True,
        "gpu-operator": operator.chart,
        "autoscaler": bool(autoscaler),
        "load-balancer": "load_balancer" in addons,
    }
    own_charts = resolve_own_charts(addons.get("charts", {}), settings, ours, at.addons.charts)
    warn_of_charts_that_cannot_run(own_charts, [each.pool for each in pools], at.addons.charts)
    lacks = []
    if binding:
        has_our_defaults = "dns" in added and value_at(added, "controlPlane.autoRenewCertificates")
        defaults_lacked = None if has_our_defaults else DEFAULTS
        lacks = list(lacks_of(binding, defaults_lacked, addons, plane_settings, [each.pool for each in pools]))
    return ClusterPlan(
        settings=settings,
        cluster_class=cluster_class,
        prism=prism,
        addon_prism=addon_prism,
        host=host,
        port=port,
        cert_names=_cert_names(plane_args.get("api_server", {}), plane_at.api_server),
        proxy=proxy,
        ntp_servers=_ntp_servers(args.get("ntp_servers", []), at.ntp_servers),
        load_balancer=(
            resolve_addresses(addons["load_balancer"]["addresses"], network, hosts, at.addons.load_balancer.addresses)
            if "load_balancer" in addons
            else []
        ),
        failure_domains=list(domains.values()),
        storage_container=args.get("storage_container"),
        registries=registries,
        control_plane=plane.machine,
        control_plane_domains=plane_domains,
        control_plane_kubelet=plane.kubelet,
        control_plane_waivers=plane.waivers,
        control_plane_settings=plane_settings,
        pools=[replace(each, pool=operator.with_sharing_taint(each.pool)) for each in pools],
        gpu_operator=operator,
        gpu_health=resolve_gpu_health(
            addons.get("gpu_health", {}), [each.pool for each in pools], at.addons.gpu_health
        ),
        steward_image=resolve_steward(
            addons.get("node_steward", {}), settings, [each.pool for each in pools], at.addons.node_steward
        ),
        autoscaler=autoscaler,
        own_charts=own_charts,
        own_manifests=resolve_own_manifests(addons.get("manifests", []), at.addons.manifests),
        binding=binding,
        their_secrets=secrets,
        lacks=lacks,
    )


def check_rendered(plan: ClusterPlan, manifests: Manifests, at: At) -> None:
    check_patches(manifests, plan.control_plane_waivers, at)
    check_shared_login(manifests, at, is_new=False)
    if "clusterAutoscaler" in map_at(config_of(manifests.cluster.body), "addons") and plan.autoscaler:
        at.patches.error(
            Rule.AUTOSCALER,
            "this asks for CAREN's autoscaler, and two autoscalers would fight; remove that, or set "
            "`addons.autoscaler: false`",
        )
    for _, patched in manifests.patched:
        machines = (map_at(patched.final, f"spec.{start}nutanix.machineDetails") for start in ("", "controlPlane."))
        if patched.steps and any({"image", "imageLookup"} <= each.keys() for each in machines):
            at.move_to(patched.steps[-1].patch.place).error(
                Rule.IMAGE, "CAREN refuses a machine that has both `image` and this patch's imageLookup; remove one"
            )
    for domain in plan.failure_domains:
        spec = failure_domain_spec(domain.location)
        if domain.pin and not any(map(is_output, leaves(spec))) and digest(spec) != domain.pin.digest:
            at.move_to(domain.place).error(Rule.IMMUTABLE, UNCHANGING_DOMAIN)


def _cert_names(args: ApiServerArgs, at: At) -> list[str]:
    for key in (key for key in ("oidc", "extra_args") if args.get(key)):
        getattr(at, key).error(
            Rule.CLUSTER_CLASS,
            "CAREN has no variable for the API server's flags; remove this, and set them in a ClusterClass of your own",
        )
    names = resolve_cert_names(args.get("cert_names", []), at.cert_names)
    for index, name in enumerate(args.get("cert_names", [])):
        if not is_dns_name(name.strip().lower()):
            at.cert_names[index].error(Rule.CLUSTER_CLASS, "CAREN takes no wildcard or IPv6 address; list each name")
    return names


def _ntp_servers(written: Sequence[str], at: At) -> list[str]:
    if len(written) > _MOST_NTP_SERVERS:
        at.reject(Rule.LIMIT, f"CAREN takes at most {_MOST_NTP_SERVERS} servers; remove some")
    servers = [server.strip().lower() for server in written]
    for index, server in enumerate(servers):
        if not is_host(server):
            at[index].error(Rule.NTP, f"{quoted(server)} is not one host; leave out scheme, port and options")
    return list(dict.fromkeys(servers))


def _warn_of_patched_proxy(added: Json, operator: GpuOperator, at: At) -> None:
    values = operator.chart.values if operator.chart else {}
    has_proxy = any(name.upper().endswith("_PROXY") for name in env_of(values, "driver"))
    if added.get("proxy") and value_at(values, "driver.enabled") and not has_proxy:
        at.warn(Rule.PROXY, "the driver's build does not get this proxy, and could fetch nothing; set `proxy` instead")


def _autoscaler(
    addons: NutanixAddonsArgs, settings: ClusterSettings, pools: Sequence[Pool], waivers: Waivers, at: At
) -> Autoscaler | None:
    # The topology controller ends the name of each pool's MachineDeployment with a random suffix.
    groups = {pool.name: [VmNames.suffixed(f"{settings.name}-{pool.first_name}").pattern] for pool in pools}
    return resolve_autoscaler(addons.get("autoscaler", {}), settings, pools, groups, waivers, at.addons.autoscaler)


def _check_endpoint_works(host: str, port: int, added: Json, waivers: Waivers, at: At) -> None:
    if is_dns_name(host) and not re.fullmatch(r"[0-9.]+", host):
        waivers.refuse(
            at.host,
            Rule.ENDPOINT,
            "CAREN hands this to the cloud controller, which crashes on a DNS name; give the IPv4 address, "
            f"and add {host} to `controlPlane.apiServer.certNames`",
            _ALLOW_HINT,
        )
    kube_vip_port = value_at(added, "nutanix.controlPlaneEndpoint.virtualIP.configuration.port", port)
    if port != _API_PORT and kube_vip_port != _API_PORT:
        waivers.refuse(
            at.port,
            Rule.ENDPOINT,
            f"the API server listens on {_API_PORT}, and nothing forwards {port} to it; remove this",
            _ALLOW_HINT,
        )


def _usable_by_csi(prism: PrismEndpoint, at: At) -> PrismEndpoint:
    def without_colon(text: str, at: At) -> str:
        if ":" in text:
            at.error(
                Rule.CREDENTIALS,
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
    if not is_host(host):
        at.host.error(Rule.ENDPOINT, f"{quoted(host)} is not an IPv4 address; leave out scheme and port")
    elif host == prism.host:
        at.host.error(Rule.ENDPOINT, f"{host} is Prism Central's own address; use a free one in the nodes' subnet")
    for address, owner in (host, "the control plane"), (prism.host, "Prism Central"):
        settings.network.check_clear_of_host(address, owner, at.entry)
    return host, at.port.within(args.get("port", _API_PORT), 1, 65535)
