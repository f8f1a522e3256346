"""The permissions that a Compute Engine request needs, after the IAM notes of Google's REST reference."""

from collections.abc import Iterator

from sandbox.compute.project import Document

_VERBS = {"addInstances": "update", "removeInstances": "update", "listInstances": "list", "setLabels": "setLabels"}
_METHODS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
# Where a collection is both global and regional, one of the two has a name of its own in IAM.
_RENAMED = {
    "global": ("addresses", "forwardingRules", "operations"),
    "region": ("backendServices", "healthChecks", "operations"),
    "zone": ("operations",),
}
# By the field that links to another resource, what the caller must be allowed to do with that.
_USES = {
    **dict.fromkeys(("backendService", "group", "instance", "IPAddress", "service", "subnetwork", "target"), "use"),
    **dict.fromkeys(("healthChecks", "sourceImage"), "useReadOnly"),
}
_VM_SETTINGS = {
    "labels": "setLabels",
    "metadata": "setMetadata",
    "serviceAccounts": "setServiceAccount",
    "tags": "setTags",
}


def needed_for(method: str, path: str, body: Document) -> set[str]:
    noun, rest = _split(path)
    if rest[-1:] == ["wait"]:
        verb = "get"
    else:
        verb = _VERBS.get(rest[-1] if len(rest) > 1 else "", _METHODS[method] if rest or method != "GET" else "list")
    if noun == "addresses" and body.get("addressType") == "INTERNAL":
        verb += "Internal"
    needed = {f"{noun}.{verb}", *_uses(body)}
    if noun in ("firewalls", "routers", "subnetworks") and method != "GET":
        needed.add("networks.updatePolicy")
    if noun == "instances" and verb == "create":
        needed |= {"disks.create", *(f"instances.{name}" for field, name in _VM_SETTINGS.items() if body.get(field))}
        for nic in body["networkInterfaces"]:
            needed |= {"subnetworks.use", *(["subnetworks.useExternalIp"] if nic.get("accessConfigs") else [])}
    return {f"compute.{name}" for name in needed}


def _split(path: str) -> tuple[str, list[str]]:
    """IAM's name for the collection, and the steps below it."""
    steps = path.split("/")
    depth = 1 if steps[0] == "global" else 2
    if len(steps) <= depth:
        return (steps[0], steps[1:]) if path else ("projects", [""])
    scope, noun = steps[0].removesuffix("s"), steps[depth]
    return (scope + noun[0].upper() + noun[1:] if noun in _RENAMED[scope] else noun), steps[depth + 1 :]


def _uses(value: object, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _uses(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _uses(item, field)
    elif field in _USES and "projects/" in str(value):
        yield f"{_split(str(value).rpartition('projects/')[2].partition('/')[2])[0]}.{_USES[field]}"
