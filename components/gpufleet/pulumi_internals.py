"""Every use of Pulumi beyond its public API, each with its reason.

`test_pulumi_internals.py` fails if one moves. The two that need a real engine are held by the image builds of the
end-to-end suite.

Nothing is imported until it is needed, so that the command line starts without Pulumi.
"""

import inspect
import json
import os
import re
import sys
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar

from gpufleet.values.trees import Json

if TYPE_CHECKING:
    import psutil
    import pulumi

T = TypeVar("T")
_STATUS_MODULES = ("google.rpc.status_pb2", "pulumi.runtime.proto.status_pb2")


def all_config() -> dict[str, str]:
    """Every config key.

    `pulumi.Config` gives only those that it is asked for, so a misspelt section would look like a teardown.
    """
    from pulumi.runtime import config

    return {**config.get_config_env(), **config.CONFIG.get()}


async def value_of(output: "pulumi.Output[T]") -> T | None:
    """An Output's value, `pulumi.UNKNOWN`, or None if it is absent. In a preview, `apply` would run on neither."""
    return await output.future(with_unknowns=True)


def block_on(awaitable: Awaitable[T]) -> T:
    """Waits inside a constructor, as the SDK's own synchronous invokes do.

    What is live decides resources' options, which cannot be Outputs. Declaring the resources later, in an `apply`,
    would hide them from whatever depends on their component.
    """
    from pulumi.runtime.sync_await import _sync_await

    result: T = _sync_await(awaitable)
    return result


def is_mocked() -> bool:
    """Whether this is a unit test on Pulumi's mocks, which must not read anyone's real cluster."""
    from pulumi.runtime import mocks, settings

    return isinstance(settings.get_monitor(), mocks.MockMonitor)


def may_read_what_is_live() -> bool:
    """Whether this run may ask a management cluster or a cloud. Users' unit tests, on Pulumi's mocks, ask neither."""
    return not is_mocked()


def engine_has_gone() -> bool:
    """Whether the `pulumi` process has ended. If it is killed alone, nothing tells the program."""
    import grpc
    from pulumi.runtime import proto, settings

    try:
        settings.get_monitor().SupportsFeature(proto.SupportsFeatureRequest(id="secrets"))  # type: ignore[union-attr]
    except grpc.RpcError as error:
        return bool(error.code() is grpc.StatusCode.UNAVAILABLE)
    return False


def stored_outputs(component: "pulumi.ComponentResource", names: Sequence[str]) -> Json:
    """Returns the outputs that an earlier update stored for a component. Call it before the component has new ones.

    A program has no other way to see its state. A component's outputs also outlast a refresh, which drops from the
    state every object that has gone. The engine answers a lookup by URN with them until they are registered again.
    """
    import pulumi

    urn = block_on(value_of(component.urn)) or ""
    *_, token, name = urn.split("::", 3)
    options = pulumi.ResourceOptions(urn=urn)
    stored = pulumi.ComponentResource(token.rpartition("$")[2], name, dict.fromkeys(names), options)
    values = {name: block_on(value_of(getattr(stored, name))) for name in names}
    return {name: value for name, value in values.items() if value not in (None, pulumi.UNKNOWN)}


def component_schema(components: Sequence[type["pulumi.ComponentResource"]]) -> Json:
    """The package schema that Pulumi infers. Its public host cannot be used, since that drops unknown arguments."""
    import importlib.metadata

    from pulumi.provider.experimental.component import ComponentProvider

    version = importlib.metadata.version("gpufleet")
    return dict(json.loads(ComponentProvider(list(components), "gpufleet", None, version).schema or ""))


def share_status_message() -> None:
    """Call this before importing Google's client or `pulumi.provider`.

    Each defines the protobuf message google.rpc.Status, and a second definition stops the process. So whichever
    has been loaded stands in for the other.
    """
    if loaded := next((sys.modules[name] for name in _STATUS_MODULES if name in sys.modules), None):
        for name in _STATUS_MODULES:
            sys.modules.setdefault(name, loaded)


def inputs_of(args_class: type) -> dict[str, str | None]:
    """The inputs that a generated SDK's `...Args` class takes, each with the name of its block if it is one.

    The provider's schema says the same, but only a running plugin serves it, and `gpufleet check` starts none.
    """
    parameters = inspect.signature(args_class).parameters
    blocks = {name: re.search(r"(\w+)Args\b", str(each.annotation)) for name, each in parameters.items()}
    return {name: block[1] if block else None for name, block in blocks.items()}


def engine_process() -> "psutil.Process":
    """From a provider, or a process that it started. The engine makes each provider the leader of a process group."""
    import psutil

    return psutil.Process(psutil.Process(os.getpgrp()).ppid())


def is_partial_run() -> bool:
    """From a provider: whether the run picks or leaves out resources, which only its command line shows."""
    return any(re.match(r"(--target|--exclude)(=|$)|-[tx]", word) for word in engine_process().cmdline())


def fail_dynamic_provider(message: str) -> NoReturn:
    """Fails an operation with a message alone.

    The host of dynamic providers prints a traceback for every exception, after our code has returned. So the limit
    cannot be put back, and holds for the rest of that process, whose run is failing by then.
    """
    sys.tracebacklimit = 0
    raise RuntimeError(message) from None
