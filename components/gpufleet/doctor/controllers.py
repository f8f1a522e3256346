"""Whether the management cluster runs the controllers that a stack needs."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpufleet.capi.controllers import Controller
from gpufleet.capi.settings import ClusterSettings
from gpufleet.doctor.context import Context
from gpufleet.management.client.kubernetes_api import ForbiddenError
from gpufleet.pins import pins
from gpufleet.sections.prerequisites import Area, Finding, Verdict
from gpufleet.values.trees import Json, list_at, value_at
from gpufleet.values.wording import listing

_LABEL = "cluster.x-k8s.io/provider"
_AREA = Area.MANAGEMENT
_GATE_VARIABLES = {"ClusterTopology": "CLUSTER_TOPOLOGY", "RuntimeSDK": "EXP_RUNTIME_SDK"}


def examine_controllers(
    context: Context, controllers: Sequence[Controller], clusters: Sequence[ClusterSettings]
) -> Iterator[Finding]:
    """Where two clouds need one controller, it is listed twice, and must suit both."""
    try:
        found = context.api.objects("apps/v1", "Deployment", None, label_selector=_LABEL) or []
    except ForbiddenError:
        found = []
    missing = []
    for controller in _suiting_all(controllers):
        labels = controller.label, *controller.other_labels
        if own := [each for each in found if each["metadata"]["labels"][_LABEL] in labels]:
            # A provider may also bring a helper, such as a server of charts.
            manager = max(own, key=lambda each: "cluster-api" in str(_container(each).get("image")))
            yield from filter(None, (_examine_health(context, each) for each in own))
            yield _examine_version(context, controller, manager)
            yield from _examine_gates(context, controller, manager)
            if controller.role == "core":
                yield from _examine_kubernetes_versions(manager, clusters)
        elif controller.serves and controller.serves[1] in context.kinds_in(controller.serves[0]):
            text = f"{controller.label} has its CRDs, but we see no Deployment to tell its version or health by"
            yield Finding(_AREA, Verdict.UNKNOWN, text)
        else:
            missing.append(controller)
    if missing:
        # One that serves no kind may be installed where we may not look.
        verdict = Verdict.GAP if any(each.serves for each in missing) else Verdict.UNKNOWN
        names = listing(dict.fromkeys(each.label for each in missing), "and")
        yield Finding(_AREA, verdict, f"not found: {names}", _install(context, missing))


def _suiting_all(controllers: Sequence[Controller]) -> list[Controller]:
    """Returns each controller once, with the versions that every cloud supports and the gates that any needs."""
    merged: dict[str, Controller] = {}
    for controller in controllers:
        older, newer = sorted([controller, merged.get(controller.label, controller)], key=lambda each: each.minors.stop)
        minors = range(max(older.minors.start, newer.minors.start), older.minors.stop)
        merged[controller.label] = replace(
            older, minors=minors, gates=list(dict.fromkeys([*older.gates, *newer.gates]))
        )
    return list(merged.values())


def _examine_kubernetes_versions(core: Json, clusters: Sequence[ClusterSettings]) -> Iterator[Finding]:
    """Each release of Cluster API runs only some versions of Kubernetes."""
    version = _version_of(core)
    if not version or not (release := pins().cluster_api_releases.get(int(version[2]))):
        return
    for cluster in clusters:
        if cluster.version and not release.runs(cluster.version.minor):
            text = (
                f"{cluster.entry} has Kubernetes {cluster.version}, and Cluster API {version[0][1:]} runs "
                f"1.{release.oldest_kubernetes} to 1.{release.newest_kubernetes}; change one of the two"
            )
            yield Finding(_AREA, Verdict.GAP, text)


def _version_of(deployment: Json) -> re.Match[str] | None:
    """Finds the tag of its image. The groups are the major version, with its v, and the minor."""
    return re.search(r":(v\d+)\.(\d+)\.\d+", str(_container(deployment).get("image")))


def _container(deployment: Json) -> Json:
    return dict(list_at(deployment, "spec.template.spec.containers")[0])


def _is_on(gate: str, deployment: Json) -> bool:
    return f"{gate}=true" in str(_container(deployment).get("args"))


def _kubectl(context: Context, verb: str, deployment: Json, *flags: str) -> str:
    metadata = deployment["metadata"]
    return context.kubectl("--namespace", metadata["namespace"], verb, "deployment", metadata["name"], *flags)


def _examine_health(context: Context, deployment: Json) -> Finding | None:
    if value_at(deployment, "status.availableReplicas"):
        return None
    text = (
        f"{deployment['metadata']['labels'][_LABEL]} is not running: {deployment['metadata']['name']} has no ready Pod"
    )
    return Finding(_AREA, Verdict.GAP, text, _kubectl(context, "describe", deployment))


def _examine_version(context: Context, controller: Controller, deployment: Json) -> Finding:
    if not (version := _version_of(deployment)):
        return Finding(_AREA, Verdict.UNKNOWN, f"{controller.label} runs an image that names no version")
    subject, minor = f"{controller.label} {version[0][1:]}", int(version[2])
    if not controller.version.startswith(f"{version[1]}.") or minor >= controller.minors.stop:
        return Finding(_AREA, Verdict.UNKNOWN, f"{subject} is not a version that this stack is known to work with")
    if minor in controller.minors:
        return Finding(_AREA, Verdict.OK, subject)
    # An upgrade renders the provider again, so a variable that is left out would wipe a login or turn a gate off.
    gates = [gate for gate in _GATE_VARIABLES if gate in controller.gates or _is_on(gate, deployment)]
    variables = [*_turning_on(gates), *(f'{name}="${{{name}?}}"' for name in controller.variables)]
    upgrade = context.clusterctl("upgrade", "apply", *_flag(controller))
    return Finding(_AREA, Verdict.GAP, f"{subject} is too old", " ".join([*variables, upgrade]))


def _examine_gates(context: Context, controller: Controller, deployment: Json) -> Iterator[Finding]:
    if off := [gate for gate in controller.gates if not _is_on(gate, deployment)]:
        # Of two flags that name one gate, the later holds.
        flag = "--feature-gates=" + ",".join(f"{gate}=true" for gate in off)
        patch = json.dumps([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": flag}])
        fix = _kubectl(context, "patch", deployment, "--type=json", f"--patch={patch}")
        yield Finding(_AREA, Verdict.GAP, f"{controller.label} runs without {listing(off, 'and')}", fix)


def _install(context: Context, missing: Sequence[Controller]) -> str:
    variables = [f"{name}={value}" for each in missing for name, value in each.variables.items()]
    gates = _turning_on(gate for each in missing for gate in each.gates)
    flags = [word for flag in dict.fromkeys(map(_flag, missing)) for word in flag]
    return " ".join([*gates, *variables, context.clusterctl("init", *flags, "--wait-providers")])


def _flag(controller: Controller) -> tuple[str, str]:
    return f"--{controller.role}", f"{controller.name}:{controller.version}"


def _turning_on(gates: Iterable[str]) -> list[str]:
    return [f"{_GATE_VARIABLES[gate]}=true" for gate in dict.fromkeys(gates)]
