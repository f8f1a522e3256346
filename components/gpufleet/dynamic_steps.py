"""The Pulumi provider through which our own steps run, such as a cluster's teardown."""

from weakref import WeakKeyDictionary

import pulumi

_BY_STACK: WeakKeyDictionary[pulumi.Resource, pulumi.ProviderResource] = WeakKeyDictionary()


def steps_provider() -> pulumi.ProviderResource:
    """Returns the running program's provider of dynamic resources, and declares it on the first call.

    A stack may turn default providers off, so ours is explicit. There is one for the whole program, since each
    provider is a process. Never rename it: Pulumi would replace every step, and deleting a teardown runs it.
    """
    stack = pulumi.runtime.get_root_resource()
    assert stack, "a program is running"
    if stack not in _BY_STACK:
        _BY_STACK[stack] = pulumi.ProviderResource("pulumi-python", "gpufleet-steps")
    return _BY_STACK[stack]
