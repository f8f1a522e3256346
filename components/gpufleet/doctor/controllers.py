"""Whether the management cluster runs the controllers that a stack needs."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from gpufleet.capi.controllers import Controller
from gpufleet.doctor.context import Context
from gpufleet.live.kubernetes_api import ForbiddenError
from gpufleet.sections.prerequisites import Area, Finding, Verdict
from gpufleet.values.trees import Json, list_at, value_at
from gpufleet.values.wording import listing

_LABEL = "cluster.x-k8s.io/provider"
_AREA = Area.MANAGEMENT


def examine_controllers(context: Context, controllers: Sequence[Controller]) -> Iterator[Finding]:
    """Where two clouds need one controller, it is listed twice, and must suit both."""
    try:
        found = context.api.objects("apps/v1", "Deployment", None, label_selector=_LABEL) or []
    except ForbiddenError:
        found = []
    deployments = {each["metadata"]["labels"][_LABEL]: each for each in found}
    missing: dict[str, Controller] = {}
    for controller in controllers:
        is_served = controller.serves and controller.serves[1] in context.kinds_in(controller.serves[0])
        if deployment := deployments.get(controller.label):
            yield _examine_deployment(context, controller, deployment)
        elif is_served:
            text = f"{controller.label} has its CRDs, but we see no Deployment to tell its version or health by"
            yield Finding(_AREA, Verdict.UNKNOWN, text)
        else:
            missing[controller.label] = controller
    if missing:
        # One that serves no kind can be installed unseen, as by Helm.
        verdict = Verdict.GAP if any(each.serves for each in missing.values()) else Verdict.UNKNOWN
        yield Finding(_AREA, verdict, f"not found: {listing(missing, 'and')}", _install(context, missing))


def _examine_deployment(context: Context, controller: Controller, deployment: Json) -> Finding:
    name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
    images = " ".join(str(value_at(each, "image")) for each in list_at(deployment, "spec.template.spec.containers"))
    if not value_at(deployment, "status.availableReplicas"):
        describe = context.kubectl("--namespace", namespace, "describe", "pods", "--selector", _LABEL)
        return Finding(_AREA, Verdict.GAP, f"{controller.label} is not running: {name} has no ready Pod", describe)
    if not (version := re.search(r":(v\d+)\.(\d+)\.\d+", images)):
        return Finding(_AREA, Verdict.UNKNOWN, f"{controller.label} runs an image that names no version")
    subject, minor = f"{controller.label} {version[0][1:]}", int(version[2])
    if controller.version.startswith(f"{version[1]}.") and minor in controller.minors:
        return Finding(_AREA, Verdict.OK, subject)
    if controller.version.startswith(f"{version[1]}.") and minor < controller.minors.start:
        upgrade = context.clusterctl(
            "upgrade", "apply", f"--{controller.role}", f"{controller.name}:{controller.version}"
        )
        return Finding(_AREA, Verdict.GAP, f"{subject} is too old", upgrade)
    return Finding(_AREA, Verdict.UNKNOWN, f"{subject} is newer than this stack is known to work with")


def _install(context: Context, missing: Mapping[str, Controller]) -> str:
    variables = {name: value for each in missing.values() for name, value in each.variables.items()}
    flags = [word for each in missing.values() for word in (f"--{each.role}", f"{each.name}:{each.version}")]
    unknown = [
        {"name": each.name, "type": each.role.title().replace("-", "") + "Provider", "url": each.url}
        for each in missing.values()
        if each.url
    ]
    steps = []
    if unknown:
        steps.append(f"echo {shlex.quote(json.dumps({'providers': unknown}))} > gpufleet-clusterctl.yaml &&")
        flags += ["--config", "gpufleet-clusterctl.yaml"]
    steps += (f"{name}={value}" for name, value in variables.items())
    return " ".join([*steps, context.clusterctl("init", *flags, "--wait-providers")])
