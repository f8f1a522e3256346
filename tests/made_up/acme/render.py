from gpufleet.acme.plan import ACME, AcmePlan

from gpufleet.capi.api_server import ApiServer
from gpufleet.capi.control_plane import render_cluster, render_control_plane
from gpufleet.capi.deployments import render_deployment
from gpufleet.capi.diff.kubeadm_node_sets import KUBEADM_NODE_SETS
from gpufleet.capi.diff.machine_sets import machine_sets_in
from gpufleet.capi.kubeadm import control_plane_bootstrap
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.node_setup import NodeSetup
from gpufleet.capi.objects import Manifests, Renderer
from gpufleet.checks.references import Links

ZONE = "acme-a"


def render_manifests(plan: AcmePlan, links: Links) -> Manifests:
    render = Renderer(plan.settings)
    infrastructure = render.object(ACME.api_version, ACME.cluster_kind, "", {"spec": {"address": plan.address}})
    setup = NodeSetup(users=plan.settings.ssh_users)
    bootstrap = control_plane_bootstrap(Kubelet(), ApiServer(), setup)
    template, control_plane = render_control_plane(render, {"size": "small"}, 1, bootstrap)
    foundation = [infrastructure, template, control_plane]
    cluster = render_cluster(render, infrastructure, control_plane, foundation)
    objects = [*foundation, cluster]
    for pool, size in plan.pools:
        objects += render_deployment(
            render,
            cluster,
            pool,
            ZONE,
            pool.size,
            machine={"size": size},
            setup=setup,
            annotations={},
        )
    return Manifests(
        settings=plan.settings,
        identity=render.identity({"address": plan.address}),
        cluster=cluster,
        objects=objects,
        control_plane=plan.control_plane,
        pools=[pool for pool, _ in plan.pools],
        patched=render.patched,
        claims=list(ACME.claims_of(infrastructure.body)),
        gpu_pools=[],
        machine_sets_in=machine_sets_in,
        node_sets=KUBEADM_NODE_SETS,
        check_edit=lambda manifests, find, at: None,
    )
