"""The escape hatch for templates and groups: any input of the provider's resource."""

from typing import Any, cast

from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, merged
from gpufleet.inputs.wording import snake_case

# The keys inside these are the user's own, not the provider's.
_MAPS = ("labels", "metadata", "partner_metadata", "resource_manager_tags")
# The rules, costs and diffs all rest on these.
_MODELLED = {
    "machine_type": "machineType",
    "guest_accelerators": "gpu",
    "target_size": "replicas",
    "zone": "zones",
    "region": "region",
    "project": "project",
}


def resolve_overrides(overrides: Json, at: At) -> Json:
    for key in overrides:
        if ours := _MODELLED.get(snake_case(key)):
            at[key].error("overrides", f"this would go unchecked and unpriced; set `{ours}` instead")
    return cast(Json, _snake_keys(overrides))


def overridden(inputs: Json, overrides: Json) -> Json:
    return cast(Json, merged(inputs, overrides))


def _snake_keys(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {
            snake_case(key): value if snake_case(key) in _MAPS else _snake_keys(value) for key, value in tree.items()
        }
    return [_snake_keys(item) for item in tree] if isinstance(tree, list) else tree
