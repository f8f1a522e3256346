"""A stack's configuration, whether it came from Pulumi's engine or from a file."""

import functools
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.checks.credentials import Encrypted

NAMESPACE = "gpufleet"


@dataclass(frozen=True)
class StackConfig:
    values: Mapping[str, Any]
    """By full key, such as `gpufleet:gcpClusters`."""
    decrypted: Collection[str] = ()
    """The keys that hold a secret somewhere. Pulumi does not say where."""
    own_values: Mapping[str, Any] | None = None
    """If `values` has includes merged in, the same without them."""

    @property
    def size_in_environment(self) -> int:
        """The bytes that this config takes in the program's environment, where each map is JSON text inside JSON."""
        dump = functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
        passed = (self.own_values or self.values).items()
        return len(dump({key: value if isinstance(value, str) else dump(value) for key, value in passed}))

    def under(self, namespace: str | None) -> dict[str, Any]:
        """A section with no provider has no namespace, and so no settings."""
        if not namespace:
            return {}
        prefix = f"{namespace}:"
        return {key.removeprefix(prefix): value for key, value in self.values.items() if key.startswith(prefix)}


def structured(value: Any) -> Any:
    """Parses a value that is JSON text: the engine passes maps that way, and `pulumi config set` can store them so."""
    if isinstance(value, str) and not isinstance(value, Encrypted):
        try:
            return json.loads(value or "null")
        except (ValueError, RecursionError):
            return value
    return value
