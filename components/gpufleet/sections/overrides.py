"""The escape hatch of an entry that is a provider's resource: any input of that resource."""

from collections.abc import Callable
from typing import Any, cast

from gpufleet.checks.losses import How, ModelledPaths, losses
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.pulumi_internals import inputs_of
from gpufleet.values.trees import Json
from gpufleet.values.wording import camel_case, closest, flow_style, listing, snake_case

# The keys inside these are the user's own, not the provider's.
_MAPS = ("labels", "metadata", "partner_metadata", "resource_manager_tags")


def in_sdk_spelling(overrides: Json) -> Json:
    return cast(Json, _snake_keys(overrides))


def check_survival(ours: Json, final: Json, modelled: ModelledPaths, waivers: Waivers, at: At) -> None:
    """Judges a resource's final inputs. `at` is the entry's `overrides`."""
    for loss in losses(ours, final, modelled):
        items = listing(map(flow_style, loss.ours), "and") if loss.how is How.ITEMS_DROPPED else ""
        loss.report(at[camel_case(str(loss.path[0]))], Rule.OVERRIDES, waivers, way_to_add=f"keep {items} in it")


def check_keys(value: object, kind: str, sdk: Callable[[], object], at: At) -> None:
    """Reports keys that the provider lacks, by the SDK's Args class for the resource and for each block in it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            check_keys(item, kind, sdk, at[index])
    elif isinstance(value, dict):
        known = inputs_of(getattr(sdk(), f"{kind}Args"))
        for key, child in value.items():
            if snake_case(key) in known:
                if block := known[snake_case(key)]:
                    check_keys(child, block, sdk, at[key])
            elif child is not None:
                match = closest(snake_case(key), known)
                fix = f"did you mean `{camel_case(match)}`?" if match else "see the provider's documentation"
                at[key].error(Rule.OVERRIDES, f"{kind} has no such input; {fix}")
    elif isinstance(value, str | int | float):
        at.reject(Rule.OVERRIDES, f"this takes the keys of {kind}, and not one value; see the provider's documentation")


def _snake_keys(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {
            snake_case(key): value if snake_case(key) in _MAPS else _snake_keys(value) for key, value in tree.items()
        }
    return [_snake_keys(item) for item in tree] if isinstance(tree, list) else tree
