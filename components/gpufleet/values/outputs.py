"""Values that Pulumi supplies later.

Importing Pulumi would double the command line's start, so nothing here does until it meets such a value.
"""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, TypeVar, Union

from gpufleet.values.trees import leaves, map_leaves

T = TypeVar("T")
MASKED = "[secret]"
"""What `without_secrets` leaves in place of a secret. Templates are named by hashes that hold it."""

if TYPE_CHECKING:
    import pulumi

    TextInput: TypeAlias = pulumi.Input[str]
    Text: TypeAlias = str | pulumi.Output[str]
else:
    # Exactly what pulumi.Input[str] is, which Pulumi's schema analyzer relies on.
    TextInput = Text = Union[str, Awaitable[str], "Output[T]"]  # noqa: F821


def is_output(value: object) -> TypeGuard["pulumi.Output[Any]"]:
    return "pulumi" in sys.modules and isinstance(value, sys.modules["pulumi"].Output)


def as_output(value: Any) -> "pulumi.Output[Any]":
    import pulumi

    return pulumi.Output.from_input(value)


def as_secret(value: Any) -> "pulumi.Output[Any]":
    import pulumi

    return pulumi.Output.secret(value)


def when_known(tree: Any, compute: Callable[[Any], T]) -> "T | pulumi.Output[T]":
    """`compute(tree)`: at once if the tree is plain, and otherwise once its Outputs have values."""
    outputs = [leaf for leaf in leaves(tree) if is_output(leaf)]
    if not outputs:
        return compute(tree)

    def fill(values: list[Any]) -> T:
        known = iter(values)
        return compute(map_leaves(tree, lambda leaf: next(known) if is_output(leaf) else leaf))

    return as_output(outputs).apply(fill)


def stack_name() -> str:
    """The full name of the stack that is being run."""
    import pulumi

    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"


def without_secrets(tree: Any, known_to_be_public: Any = None) -> Any:
    """The tree with a constant in place of each secret Output, apart from those in `known_to_be_public`."""
    public = {id(leaf) for leaf in leaves(known_to_be_public)}

    def mask(leaf: Any) -> Any:
        if not is_output(leaf) or id(leaf) in public:
            return leaf
        masked = as_output([leaf, leaf.is_secret()]).apply(lambda pair: MASKED if pair[1] else pair[0])
        return masked.unsecret(masked)

    return map_leaves(tree, mask)
