"""The cluster autoscaler: runs in the management cluster, with rights over one namespace's machines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.addons import resolve_image, resource_set
from gpufleet.capi.args import AutoscalerArgs
from gpufleet.capi.companions import WORKLOAD_KUBECONFIG, render_companion
from gpufleet.capi.flags import check_flags, program_facts, resolve_flags, seconds_in
from gpufleet.capi.objects import KubeObject, Renderer, plural_of
from gpufleet.capi.pool import Pool
from gpufleet.capi.priorities import PROVISION_TIME, Groups, Priorities, refuse_priorities, resolve_priorities
from gpufleet.capi.rbac import rule
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.pins import pins
from gpufleet.values.trees import Json, list_at, value_at

_REPOSITORY = "registry.k8s.io/autoscaling/cluster-autoscaler"
_ROLE = "autoscaler"
# From this minor on, the autoscaler has a flag for a node's start-up time, and always reads resource.k8s.io/v1.
_NEWER_AUTOSCALER = 35
_FIRST_KUBERNETES_WITH_DRA = 34
_FIRST_THAT_FINDS_EACH_KIND = (35, 1)
# An 8-GPU machine's boot and its driver build can outlast the default of 15 minutes, and a second one is then ordered.
_TIME_TO_OFFER_GPUS = "30m"
_OUR_FLAGS = {
    **dict.fromkeys(["cloud-provider", "cloud-config", "clusterapi-cloud-config-authoritative"], "remove it"),
    **dict.fromkeys(["kubeconfig", "kubernetes", "namespace", "enforce-node-group-min-size"], "remove it"),
    **dict.fromkeys(["node-group-auto-discovery", "nodes"], "set `autoscaling` on each pool"),
    "expander": "set `priority` on the pools",
}


@dataclass(frozen=True)
class Autoscaler:
    image: str
    flags: Mapping[str, str]
    """Those that do not say which cluster it is for."""
    priorities: Priorities | None

    def annotations_of(self, pool: Pool) -> dict[str, str]:
        seconds = self.priorities and self.priorities.provision_seconds.get(pool.name)
        return {PROVISION_TIME: f"{seconds}s"} if seconds else {}


def resolve_autoscaler(
    args: AutoscalerArgs, settings: ClusterSettings, pools: Sequence[Pool], groups: Groups, waivers: Waivers, at: At
) -> Autoscaler | None:
    if not any(pool.size.autoscaled for pool in pools) or not args.get("enabled", True):
        if args.get("extra_args"):
            at.extra_args.error(
                Rule.AUTOSCALER, "no autoscaler runs, since it is off or no pool has `autoscaling`; remove this"
            )
        refuse_priorities(pools, "turn `addons.autoscaler` on", at)
        return None
    version = settings.version
    if not (image := resolve_image(args, _REPOSITORY, pins().autoscaler_tags, version, at)) or not version:
        return None
    minor = _minor_of(image)
    if minor >= _NEWER_AUTOSCALER and version.minor < _FIRST_KUBERNETES_WITH_DRA:
        at.image.error(
            Rule.VERSION,
            f"this autoscaler waits for ever for an API that begins in Kubernetes 1.{_FIRST_KUBERNETES_WITH_DRA}; "
            f"use a 1.{version.minor} release, or upgrade the cluster first",
        )
    priorities = resolve_priorities(pools, groups, settings.namespace, at)
    backoff = priorities.backoff_seconds if priorities else {}
    flags = {
        "expander": "priority,least-waste" if priorities else "least-waste",
        "max-node-provision-time": _TIME_TO_OFFER_GPUS,
        # By default it evicts the Pods of a node that uses up to half of its GPUs, to pack them onto fewer nodes.
        "scale-down-gpu-utilization-threshold": "0",
        **{name: f"{seconds}s" for name, seconds in backoff.items()},
    }
    if minor >= _NEWER_AUTOSCALER:
        flags["max-node-startup-time"] = _TIME_TO_OFFER_GPUS
    if extra := resolve_flags(args.get("extra_args", {}), _OUR_FLAGS, at.extra_args, Rule.FLAG):
        check_flags(extra, _nearest_known_release(minor or version.minor), waivers)
    if priorities and priorities.provision_seconds and "max-node-provision-time" in extra:
        extra["max-node-provision-time"].at.warn(
            Rule.PRIORITY, "with `priority`, each pool's `healthCheck.startupSeconds` overrides this; set that instead"
        )
    for name in sorted(backoff.keys() & extra.keys()):
        if priorities and seconds_in(extra[name].value) < priorities.pause_seconds:
            extra[name].at.error(
                Rule.PRIORITY,
                "the preferred pools would take turns for ever, and never fall back; "
                f"use at least {priorities.pause_seconds}s",
            )
    return Autoscaler(image, flags | {name: flag.value for name, flag in extra.items()}, priorities)


def render_autoscaler(
    render: Renderer, autoscaler: Autoscaler, cluster: KubeObject, *, deployments: Sequence[str] | None
) -> list[KubeObject]:
    """The autoscaler and its roles. It may scale only `deployments`, or any if their names are random (None)."""
    scale = rule("cluster.x-k8s.io", "machinedeployments/scale", "get update patch")
    rules = [
        rule("cluster.x-k8s.io", "machinedeployments machinesets machinepools machines", "get list watch"),
        # The autoscaler annotates the Machine that a scale-down should remove.
        rule("cluster.x-k8s.io", "machines", "update"),
        scale | ({"resourceNames": list(deployments)} if deployments else {}),
        rule(
            "infrastructure.cluster.x-k8s.io", plural_of(render.settings.infrastructure.template_kind), "get list watch"
        ),
    ]
    priorities = (
        resource_set(render, "priorities", autoscaler.priorities.manifest, awaited=True)
        if autoscaler.priorities
        else ()
    )
    return [*priorities, *render_companion(render, _ROLE, _container(render.settings, autoscaler), rules, [cluster])]


def hanging_image(deployment: Json) -> str | None:
    """Returns the image of an autoscaler's Deployment if that release looks for templates at the wrong API version.

    Before 1.35.1 it asks at the preferred version of the whole API group, and waits for an answer for ever.
    """
    for container in list_at(deployment, "spec.template.spec.containers"):
        image = str(value_at(container, "image"))
        tag = re.search(r":v?1\.([0-9]{1,3})\.([0-9]{1,3})[^/]*$", image)
        if tag and (int(tag[1]), int(tag[2])) < _FIRST_THAT_FINDS_EACH_KIND:
            return image
    return None


def _nearest_known_release(minor: int) -> str:
    """The name of the release, among those whose flags we know, that is nearest to this minor."""
    known = [name for name in program_facts() if name.startswith("cluster-autoscaler")]
    return min(known, key=lambda name: abs(int(name.rpartition(".")[2]) - minor))


def _minor_of(image: str) -> int:
    """The Kubernetes minor that an autoscaler image is for, or 0 if its tag does not say."""
    tag = re.search(r":v?1\.([0-9]{1,3})\.[^/]*$", image)
    return int(tag[1]) if tag else 0


def _container(settings: ClusterSettings, autoscaler: Autoscaler) -> Json:
    return {
        "name": "cluster-autoscaler",
        "image": autoscaler.image,
        "command": [
            "/cluster-autoscaler",
            "--cloud-provider=clusterapi",
            # Pods and Nodes come from this kubeconfig; machines come from the cluster that it runs in.
            f"--kubeconfig={WORKLOAD_KUBECONFIG}",
            "--clusterapi-cloud-config-authoritative",
            f"--node-group-auto-discovery=clusterapi:namespace={settings.namespace},clusterName={settings.name}",
            "--enforce-node-group-min-size",
            # Kubernetes would put a variable in place of $(NAME), and reads $$ as one dollar sign.
            *(f"--{name}={value.replace('$', '$$')}" for name, value in autoscaler.flags.items()),
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}},
    }
