"""Who else keeps a live object as they want it, and so would undo our edits, or delete it."""

import re
import shlex
from dataclasses import dataclass

from gpufleet.capi.plain_objects import TRACKING
from gpufleet.management.client.annotations import OWNER, is_released, mark_of
from gpufleet.management.client.managed_fields import managers_of
from gpufleet.values.trees import Json, map_at

_MANAGERS = {
    "(kustomize|helm)-controller": "Flux",
    "argocd-.*": "Argo CD",
    "pulumi-kubernetes.*": "another Pulumi stack",
    "Terraform": "Terraform",
}
_LETTING_GO = {
    "Flux": "annotate its objects kustomize.toolkit.fluxcd.io/prune=disabled in Git (helm.sh/resource-policy=keep in "
    "a chart), let Flux apply that, and remove them from Git",
    "Argo CD": "annotate its objects argocd.argoproj.io/sync-options=Prune=false,Delete=false in Git, let Argo CD "
    "apply that, and remove them from Git",
    "Helm": "annotate its objects helm.sh/resource-policy=keep in the chart, upgrade, and uninstall the release",
    "another Pulumi stack": "remove its objects from that program, after `pulumi state delete` of each",
    "Terraform": "remove its objects from that module, after `terraform state rm` of each",
}
_FORGET_MANAGERS = ("--type=merge", '--patch={"metadata":{"managedFields":[{}]}}')


@dataclass(frozen=True)
class Keeper:
    name: str
    first_step: str
    removals: tuple[tuple[str, ...], ...]
    """The arguments of each kubectl command that then removes one of its marks."""

    def advice(self, namespace: str, subjects: list[str]) -> str:
        commands = (shlex.join(["kubectl", "-n", namespace, verb, *subjects, *rest]) for verb, *rest in self.removals)
        return f"{self.first_step}. Then run: {' && '.join(commands)}"


def keeper_of(item: Json, own_mark: str = "") -> Keeper | None:
    if (mark := mark_of(item)) not in ("", own_mark) and not is_released(item):
        stack, _, entry = mark.partition("::")
        return Keeper(
            f"the entry {entry} of the stack {stack}",
            "set `retainOnDelete: true` there, run `pulumi up`, remove the entry, and run it again, which is all that "
            "is needed. If that stack is gone, make sure of that",
            (("annotate", f"{OWNER}-"),),
        )
    names: list[str] = []
    removals: list[tuple[str, ...]] = []
    for part, verb in ("labels", "label"), ("annotations", "annotate"):
        tools = {key: tool for key in map_at(item, f"metadata.{part}") if (tool := _matching(TRACKING, key))}
        names += tools.values()
        removals += [(verb, *(f"{key}-" for key in sorted(tools)))] if tools else []
    if managers := [tool for manager in managers_of(item) if (tool := _matching(_MANAGERS, manager))]:
        removals.append(("patch", *_FORGET_MANAGERS))
    if not (name := next(iter([*names, *managers]), None)):
        return None
    return Keeper(
        name, _LETTING_GO.get(name, f"have {name} give its objects up without deleting them"), tuple(removals)
    )


def _matching(tools: dict[str, str], text: str) -> str | None:
    return next((tool for pattern, tool in tools.items() if re.fullmatch(pattern, text)), None)
