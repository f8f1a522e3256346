"""Who set which fields of a live object, from the record that the API server keeps for server-side apply."""

import json
from typing import Any

from gpufleet.management.client.added_fields import OUR_MANAGERS, recorded_in
from gpufleet.management.client.field_paths import FieldPath, without_field
from gpufleet.values.trees import Json, list_at, merged


def managers_of(item: Json) -> list[str]:
    entries = list_at(item, "metadata.managedFields")
    return list(dict.fromkeys(each["manager"] for each in entries if each.get("subresource") != "status"))


def set_by_us(item: Json) -> Json:
    """An object as we last applied it: without status, defaults and what others added."""
    metadata = {key: item["metadata"][key] for key in ("name", "namespace")}
    named = {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}
    # An object that was restored from a backup may have lost that record.
    applied = merged(named, _set_by(item, ours=True) or {**item, "status": None})
    for path in recorded_in(item):
        applied = without_field(applied, path[:-1] if _is_key_of_an_item(path) else path)
    # A template gets its owner only as it is declared, so no rendered object has one to compare.
    return dict(merged(applied, {"metadata": {"ownerReferences": None}}))


def set_by_others(item: Json) -> Json:
    return _set_by(item, ours=False)


def _is_key_of_an_item(path: FieldPath) -> bool:
    return len(path) > 1 and path[-2].startswith("k:") and path[-1][2:] in json.loads(path[-2][2:])


def _set_by(item: Json, *, ours: bool) -> Json:
    fields: Json = {}
    for entry in list_at(item, "metadata.managedFields"):
        if entry["manager"].startswith(OUR_MANAGERS) is ours:
            fields = merged(fields, entry.get("fieldsV1", {}))
    return dict(_extract(item, fields)) if fields else {}


def _extract(value: Any, fields: Json) -> Any:
    """`fields` names a map's keys as `f:KEY`, and a list's items as `k:THEIR_KEYS` or `v:THEIR_VALUE`."""
    if not fields or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _extract(child, fields[f"f:{key}"]) for key, child in value.items() if f"f:{key}" in fields}
    selectors = [(name[0], json.loads(name[2:]), inner) for name, inner in fields.items() if name[:2] in ("k:", "v:")]
    return [
        _extract(item, inner)
        for item in value
        for how, wanted, inner in selectors
        if (item == wanted if how == "v" else wanted.items() <= item.items())
    ]
