"""Whether we may do in a namespace all that a run does."""

import itertools
import json
import shlex
from collections import defaultdict
from collections.abc import Sequence

from gpufleet.capi.objects import CORE, Manifests, plural_of
from gpufleet.capi.rbac import RBAC
from gpufleet.doctor.context import Context
from gpufleet.management.client.snapshot import api_versions
from gpufleet.sections.prerequisites import Area, Finding, Verdict
from gpufleet.values.trees import digest
from gpufleet.values.wording import listing

_READ = ("get", "list")
_WRITE = (*_READ, "watch", "create", "patch", "delete")
# What a run reads while it waits, besides the kinds that it declares and those of `api_versions`.
_ALSO_READ = {
    "Event": "v1",
    "Secret": "v1",
    "ClusterClass": CORE,
    "ClusterResourceSetBinding": "addons.cluster.x-k8s.io/v1beta2",
}


def examine_rights(context: Context, namespace: str, clusters: Sequence[Manifests]) -> Finding:
    needed = _needed(clusters)
    lacking = [
        resource
        for (group, resource), verbs in needed.items()
        if not all(context.api.may(verb, group, resource, namespace) for verb in verbs)
    ]
    if not lacking:
        return Finding(Area.MANAGEMENT, Verdict.OK, f"we have the rights that a run needs in {namespace}")
    user = context.api.username()
    rules = [
        {"apiGroups": [group], "resources": [name], "verbs": sorted(needed[group, name])} for group, name in needed
    ]
    # Named by its content, so that it replaces no other stack's or user's.
    name = f"gpufleet-{digest([user, rules])}"
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name, "namespace": namespace}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "User", "name": user}],
    }
    items = [{**common, "kind": "Role", "rules": rules}, {**common, "kind": "RoleBinding", **binding}]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, separators=(",", ":"))
    return Finding(
        Area.MANAGEMENT,
        Verdict.GAP,
        f"{user} lacks rights on {listing(lacking, 'and')} in {namespace}; ask an administrator",
        f"printf %s {shlex.quote(manifest)} | {context.kubectl('apply', '-f', '-')}",
    )


def _needed(clusters: Sequence[Manifests]) -> dict[tuple[str, str], set[str]]:
    """The verbs, by API group and resource."""
    needed: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cluster in clusters:
        for kind, version in (_ALSO_READ | api_versions(cluster.settings.infrastructure)).items():
            needed[version.rpartition("/")[0], plural_of(kind)].update(_READ)
    for item in (item for each in clusters for item in (each.identity, *each.objects)):
        needed[item.body["apiVersion"].rpartition("/")[0], plural_of(item.kind)].update(_WRITE)
        # Kubernetes lets nobody make a Role that grants more than they have themselves.
        for rule in item.body["rules"] if item.kind == "Role" else ():
            for each in itertools.product(rule["apiGroups"], rule["resources"]):
                needed[each].update(rule["verbs"])
    return needed
