"""Reads the fields of Kubernetes objects."""

from datetime import datetime
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


def is_outdated(machine: Json) -> bool:
    """Whether a Machine differs from its template. With another reason, its kubelet is merely of another patch."""
    return condition_of(machine, "UpToDate").get("reason") == "NotUpToDate"


def labels_of(item: Json) -> dict[str, str]:
    """Returns an object's labels."""
    return dict(item.get("metadata", {}).get("labels", {}))


def annotations_of(item: Json) -> dict[str, str]:
    """Returns an object's annotations."""
    return dict(item.get("metadata", {}).get("annotations", {}))


def condition_of(item: Json, name: str) -> Json:
    """Returns one of an object's conditions, or an empty one."""
    conditions = item.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == name), {})


def status_of(item: Json, name: str) -> str | None:
    """Returns the status of one of an object's conditions, such as `True`."""
    return condition_of(item, name).get("status")


def seconds_between(timestamp: str, now: datetime) -> float:
    """Returns how long ago a time was, as Kubernetes writes it."""
    return (now - datetime.fromisoformat(timestamp)).total_seconds()
