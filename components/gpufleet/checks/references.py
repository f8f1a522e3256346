"""How one entry names another: by its name in a stack file, and by its component in Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from gpufleet.values.outputs import Text

Target = TypeVar("Target", covariant=True)
Expected = TypeVar("Expected")


class Placeholder(str):
    """Stands for an id that only a Pulumi run knows, and so must not be compared with what is live."""

    reference: "Reference[object]"


@dataclass(frozen=True, eq=False)
class Reference(Generic[Target]):
    """A typed pointer to another entry, which the shape checker puts in place of its name or component."""

    target: Target
    """What rules may know of it before it exists."""
    placeholder: str
    """Stands for its id where there is no Pulumi run."""

    def id_in(self, links: "Links") -> Text:
        placeholder = Placeholder(self.placeholder)
        placeholder.reference = self
        return links.get(self, placeholder)


Links: TypeAlias = Mapping[Reference[object], Text]
"""The id that the cloud gives each referenced entry, such as a template's self link."""


class Referable:
    """A component that another's arguments can hold."""

    def as_reference(self) -> tuple[Reference[object], Text]:
        """The reference to this component, and the id that it stands for."""
        raise NotImplementedError

    def further_links(self) -> Links:
        """Returns whatever else a run has learnt of this component that those who refer to it must know."""
        return {}


def reference_to(kind: type[Expected], checked: object) -> Reference[Expected] | None:
    """An argument of a `Referable` type, after the shape check. None if it is absent, or named nothing."""
    return checked if isinstance(checked, Reference) and isinstance(checked.target, kind) else None


def is_referable(hint: object) -> bool:
    return isinstance(hint, type) and issubclass(hint, Referable)
