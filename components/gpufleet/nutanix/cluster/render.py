"""Renders a cluster as Secrets, add-ons, and one Cluster whose topology CAREN fills in."""

import json
from functools import partial

from gpufleet.capi.addons import resource_set
from gpufleet.capi.autoscaler import render_autoscaler
from gpufleet.capi.bindings import is_bare
from gpufleet.capi.gpu_health import render_gpu_health
from gpufleet.capi.gpu_operator import render_gpu_operator
from gpufleet.capi.node_settings import is_stewarded, taint_settings, with_settings
from gpufleet.capi.node_steward import render_drain_rule, render_steward
from gpufleet.capi.objects import CORE, Manifests, Renderer
from gpufleet.capi.own_charts import render_own_charts
from gpufleet.capi.own_manifests import render_own_manifests
from gpufleet.capi.scaling import SKIPPED_CHECKS
from gpufleet.checks.references import Links
from gpufleet.nutanix.cluster import failure_domains
from gpufleet.nutanix.cluster.addon_login import check_shared_login
from gpufleet.nutanix.cluster.adoption import ADDON_SECRET, CSI_SECRET, PRISM_SECRET, PROVIDER_LABEL
from gpufleet.nutanix.cluster.capx import CAPX
from gpufleet.nutanix.cluster.claims import claims_of
from gpufleet.nutanix.cluster.edits import check_edit
from gpufleet.nutanix.cluster.label_rules import LABEL_RULES, rules_of, to_manifest
from gpufleet.nutanix.cluster.logins import render_login_copies
from gpufleet.nutanix.cluster.machine_sets import machine_sets_in
from gpufleet.nutanix.cluster.node_sets import CAREN_NODE_SETS
from gpufleet.nutanix.cluster.nodes import NutanixPool
from gpufleet.nutanix.cluster.plan import CLUSTER_CONFIG, DEPLOYMENT, WORKER_CONFIG, ClusterPlan
from gpufleet.nutanix.cluster.registries import secret_content, secret_role
from gpufleet.nutanix.cluster.variables import (
    cluster_config,
    worker_config,
)
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.values.outputs import is_output, when_known
from gpufleet.values.trees import Json, digest, leaves, pruned

_PROVIDER_LABEL = {"cluster.x-k8s.io/provider": "nutanix"}
# A topology holds at most this many pools.
_EVERY_POOL = "2000"


def render_manifests(plan: ClusterPlan, links: Links) -> Manifests:
    settings = plan.settings
    render = Renderer(settings)
    contents = {role: each for role, each in _secret_contents(plan).items() if role not in plan.their_secrets}
    bound = render.for_machines((), plan.binding)
    # Each cluster has Secrets of its own, because CAPX takes ownership of them.
    secrets = {role: render.secret(role, content, labels=_PROVIDER_LABEL) for role, content in contents.items()}
    config = cluster_config(plan, {role: secret.name for role, secret in secrets.items()}, links)
    config = _patched_spec(bound, CLUSTER_CONFIG, config)
    pools = sorted(plan.pools, key=lambda each: each.pool.first_name)
    domains = [
        render.object(
            CAPX.api_version,
            failure_domains.KIND,
            f"failure-domain/{each.name}",
            {"spec": failure_domains.failure_domain_spec(each.location)},
            name=each.object_name,
        )
        for each in plan.failure_domains
        if not each.pin
    ]
    has_label_rules = not plan.binding or any(each.pool.unsynced_labels for each in pools)
    foundation = [
        *secrets.values(),
        *domains,
        *render_login_copies(render, contents, config),
        *(resource_set(render, LABEL_RULES, to_manifest(rules_of(pools))) if has_label_rules else ()),
        *render_gpu_operator(render, plan.gpu_operator),
        *render_gpu_health(render, plan.gpu_health),
        *([render_drain_rule(render)] if plan.steward_image else []),
        *render_own_charts(render, plan.own_charts),
        *render_own_manifests(render, plan.own_manifests),
    ]
    variables = {"clusterConfig": config}
    deployments = [_deployment(plan, render.for_pool(each.pool), each, links, variables) for each in pools]
    plane = plan.control_plane_settings
    topology = {
        "classRef": {"name": plan.cluster_class},
        "version": str(settings.version),
        "controlPlane": pruned({"replicas": plane.replicas, "healthCheck": plane.health_check.in_a_topology}),
        "variables": [{"name": name, "value": value} for name, value in variables.items()],
        **({"workers": {"machineDeployments": deployments}} if deployments else {}),
    }
    held = any(pool.pool.held for pool in plan.pools)
    # A held pool keeps its older image, which CAREN would refuse. Our own check covers every other pool.
    annotations = {"preflight.cluster.caren.nutanix.com/skip": "NutanixVMImageKubernetesVersion"} if held else {}
    if any(each.pool.rollout.waits_for_jobs for each in pools):
        # By default Cluster API upgrades one pool at a time, so a pool that waits for a Job would hold up the others.
        annotations["topology.cluster.x-k8s.io/upgrade-concurrency"] = _EVERY_POOL
    cluster = bound.object(
        CORE,
        "Cluster",
        "",
        {"spec": {"clusterNetwork": settings.network.manifest, "topology": topology}},
        after=foundation,
        labels={
            **settings.labels,
            **({} if plan.binding and PROVIDER_LABEL in plan.binding.omitted else _PROVIDER_LABEL),
        },
        annotations=annotations,
    )
    objects = [*foundation, cluster]
    if plan.autoscaler:
        objects += render_autoscaler(render, plan.autoscaler, cluster, deployments=None)
    if plan.steward_image:
        objects += render_steward(render, plan.steward_image, cluster)
    identity = render.identity(
        {
            "prism.url": plan.prism.url,
            "controlPlaneEndpoint.host": plan.host,
            "controlPlaneEndpoint.port": str(plan.port),
        }
    )
    return Manifests(
        settings=settings,
        identity=identity,
        cluster=cluster,
        objects=objects,
        control_plane=plane,
        pools=[each.pool for each in plan.pools],
        patched=render.patched,
        claims=list(claims_of(cluster.body)),
        gpu_pools=plan.gpu_operator.managed_pools,
        machine_sets_in=machine_sets_in,
        node_sets=CAREN_NODE_SETS,
        awaited=render.awaited,
        lacks=plan.lacks,
        has_disk_driver=bool(plan.storage_container),
        check_edit=check_edit,
        check_new=partial(check_shared_login, is_new=True),
    )


def _secret_contents(plan: ClusterPlan) -> dict[str, Json]:
    data = {PRISM_SECRET: _login_as_capx_reads_it(plan.prism)}
    if plan.addon_prism:
        data[ADDON_SECRET] = _login_as_capx_reads_it(plan.addon_prism)
    if plan.storage_container:
        prism = plan.addon_prism or plan.prism
        data[CSI_SECRET] = {"key": when_known([prism.host, str(prism.port), prism.username, prism.password], ":".join)}
    return data | {secret_role(each): content for each in plan.registries if (content := secret_content(each))}


def _login_as_capx_reads_it(prism: PrismEndpoint) -> Json:
    def as_json(login: Json) -> str:
        return json.dumps([{"type": "basic_auth", "data": {"prismCentral": login}}])

    return {"credentials": when_known({"username": prism.username, "password": prism.password}, as_json)}


def _deployment(plan: ClusterPlan, render: Renderer, nutanix_pool: NutanixPool, links: Links, shared: Json) -> Json:
    """If the pool still takes the cluster's workerConfig, that is put into `shared`, the cluster's variables."""
    pool = nutanix_pool.pool
    annotations = pool.autoscaler_annotations(
        pool.size, nutanix_pool.capacity, plan.gpu_operator.offers.get(pool.name), {}, for_ours=bool(plan.autoscaler)
    )
    if pool.held:
        annotations["topology.cluster.x-k8s.io/defer-upgrade"] = ""
    if not is_bare(pool.binding):
        # Without this, a held pool could replace no dead node. It must be there first, since a hold freezes the pool.
        annotations[SKIPPED_CHECKS] = "ControlPlaneVersionSkew,KubeadmVersionSkew"
    annotations |= plan.autoscaler.annotations_of(pool) if plan.autoscaler else {}
    spec = {
        "name": pool.first_name,
        "class": "default-worker",
        "failureDomain": nutanix_pool.domain and nutanix_pool.domain.object_name,
        "replicas": pool.size.replicas,
        "rollout": pool.rollout.strategy,
        "deletion": pool.rollout.deletion,
        "healthCheck": pool.health_check.in_a_topology,
    }
    draft = {"kind": DEPLOYMENT, "metadata": {"labels": pool.machine_labels, "annotations": annotations}, "spec": spec}
    final = render.with_patches(pruned(draft))
    config = _patched_spec(render, WORKER_CONFIG, worker_config(nutanix_pool, links))
    metadata = {"metadata": final["metadata"]} if "metadata" in final else {}
    entry = {"name": pool.first_name, "class": "default-worker", **metadata, **final["spec"]}
    if is_stewarded(entry):
        entry = with_settings(entry, {"taints": taint_settings(config.get("taints"))})
    if (pin := nutanix_pool.inherits) and not any(map(is_output, leaves(config))) and digest(config) == pin.digest:
        shared["workerConfig"] = config
        return entry
    return entry | {"variables": {"overrides": [{"name": "workerConfig", "value": config}]}}


def _patched_spec(render: Renderer, kind: str, spec: Json) -> Json:
    return dict(render.with_patches({"kind": kind, "spec": spec})["spec"])
