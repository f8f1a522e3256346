"""Whether the ClusterClasses that a stack names are there, and could make a machine."""

from collections.abc import Iterator, Sequence

from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import CORE, Manifests
from gpufleet.doctor.context import Context
from gpufleet.management.client.kubernetes_api import ForbiddenError
from gpufleet.management.client.snapshot import condition, message_of
from gpufleet.sections.prerequisites import Area, Finding, Verdict
from gpufleet.values.trees import Json, value_at

_AREA = Area.MANAGEMENT
_RUNTIME = "runtime.cluster.x-k8s.io/v1beta2"


def examine_classes(context: Context, namespace: str, clusters: Sequence[Manifests]) -> Iterator[Finding]:
    """Examines the classes of the clusters in one namespace, and the extension that fills each in."""
    wanted = {value_at(each.cluster.body, "spec.topology.classRef.name"): each for each in clusters}
    if not (providers := {name: cluster.settings.infrastructure for name, cluster in wanted.items() if name}):
        return
    try:
        classes = context.api.objects(CORE, "ClusterClass", namespace) or []
    except ForbiddenError:
        yield Finding(_AREA, Verdict.UNKNOWN, f"we may not list ClusterClasses in {namespace}")
        return
    for name, provider in providers.items():
        found = next((each for each in classes if each["metadata"]["name"] == name), None)
        yield _examine_class(context, namespace, name, found, provider)
        if provider.extension:
            yield _examine_extension(context, provider.extension)


def _examine_class(
    context: Context, namespace: str, name: str, found: Json | None, provider: Infrastructure
) -> Finding:
    fix = None
    if provider.class_manifest and name == provider.default_class:
        fix = context.kubectl("--namespace", namespace, "apply", "--server-side", "-f", provider.class_manifest)
    if not found:
        return Finding(_AREA, Verdict.GAP, f"{namespace} has no ClusterClass {name}", fix)
    variables = condition(found, "VariablesReady")
    if variables.get("status") == "True":
        return Finding(_AREA, Verdict.OK, f"ClusterClass {name} is in {namespace}, and its variables are known")
    # A class names its extension's handlers by version, so one from an earlier release can name some that have gone.
    reason = message_of(variables) or "Cluster API has not read it yet"
    return Finding(_AREA, Verdict.GAP, f"ClusterClass {name} in {namespace} could make no machine: {reason}", fix)


def _examine_extension(context: Context, name: str) -> Finding:
    try:
        configs = context.api.objects(_RUNTIME, "ExtensionConfig", None) or []
    except ForbiddenError:
        return Finding(_AREA, Verdict.UNKNOWN, f"we may not see whether Cluster API can reach {name}")
    if not (found := next((each for each in configs if each["metadata"]["name"] == name), None)):
        return Finding(_AREA, Verdict.GAP, f"there is no ExtensionConfig {name}; it comes with its controller")
    discovered = condition(found, "Discovered")
    if discovered.get("status") == "True":
        return Finding(_AREA, Verdict.OK, f"Cluster API can reach {name}")
    text = f"Cluster API cannot reach {name}: {message_of(discovered) or 'it has not tried yet'}"
    return Finding(_AREA, Verdict.GAP, text, context.kubectl("describe", "extensionconfig", name))
