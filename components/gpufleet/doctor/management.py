"""Whether the management cluster would take a stack's objects, and act on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.objects import Manifests
from gpufleet.doctor.classes import examine_classes
from gpufleet.doctor.context import Context
from gpufleet.doctor.controllers import examine_controllers
from gpufleet.doctor.rights import examine_rights
from gpufleet.management.client.kubernetes_api import ForbiddenError
from gpufleet.management.preflight.autoscaler import why_autoscaler_hangs
from gpufleet.sections.prerequisites import Area, Finding, Verdict
from gpufleet.values.wording import listing

_AREA = Area.MANAGEMENT

Kind = tuple[str, str]


@dataclass(frozen=True, eq=False)
class ManagementCluster:
    settings: Mapping[str, object]
    clusters: Sequence[Manifests]
    area = _AREA

    def examine(self) -> Iterator[Finding]:
        context = Context(self.settings)
        providers = {each.settings.infrastructure.name: each.settings.infrastructure for each in self.clusters}
        controllers = [controller for each in providers.values() for controller in each.controllers]
        yield from examine_controllers(context, controllers, [each.settings for each in self.clusters])
        yield from _examine_autoscalers(context, self.clusters)
        yield _examine_kinds(context, _kinds_of(self.clusters))
        by_namespace: dict[str, list[Manifests]] = {}
        for cluster in self.clusters:
            by_namespace.setdefault(cluster.settings.namespace, []).append(cluster)
        for namespace, clusters in by_namespace.items():
            yield _examine_namespace(context, namespace)
            yield examine_rights(context, namespace, clusters)
            yield from examine_classes(context, namespace, clusters)


def _kinds_of(clusters: Sequence[Manifests]) -> list[Kind]:
    items = (item for each in clusters for item in (each.identity, *each.objects))
    return sorted({(item.body["apiVersion"], item.kind) for item in items})


def _examine_kinds(context: Context, kinds: Sequence[Kind]) -> Finding:
    missing = [
        f"{kind} ({version})" for version, kind in kinds if "/" in version and kind not in context.kinds_in(version)
    ]
    if missing:
        return Finding(_AREA, Verdict.GAP, f"no CRD serves {listing(missing, 'or')}; each comes with its controller")
    return Finding(_AREA, Verdict.OK, f"it serves the {len(kinds)} kinds that this stack declares")


def _examine_namespace(context: Context, name: str) -> Finding:
    try:
        if context.api.has_namespace(name):
            return Finding(_AREA, Verdict.OK, f"namespace {name} exists")
    except ForbiddenError:
        return Finding(_AREA, Verdict.UNKNOWN, f"we may not see whether namespace {name} exists")
    return Finding(_AREA, Verdict.GAP, f"there is no namespace {name}", context.kubectl("create", "namespace", name))


def _examine_autoscalers(context: Context, clusters: Sequence[Manifests]) -> Iterator[Finding]:
    for cluster in clusters:
        if reason := why_autoscaler_hangs(context.api, cluster):
            yield Finding(_AREA, Verdict.GAP, f"the autoscaler of {cluster.settings.entry}: {reason}")
