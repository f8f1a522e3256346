"""Makes a destroy fail before it has deleted anything."""

from collections.abc import Sequence

import pulumi

# Pulumi's refusal quotes the resource's name, so the name says what to do.
_NAME = "to-delete-set-deletionProtection-false-and-run-up-first"


def declare_guard(
    component: pulumi.ComponentResource,
    entry: str,
    guarded: pulumi.Input[Sequence[pulumi.Resource]],
    *,
    protected: bool,
) -> pulumi.Resource:
    """An empty resource that depends on `guarded`, and so is deleted before any of them.

    Pulumi checks protection only when a resource's own turn comes, by which time those that depend on it are gone.
    The guard is declared even if it is not protected, since that is the only way to lift its protection.
    """
    options = pulumi.ResourceOptions(parent=component, protect=protected, depends_on=guarded)
    guard = pulumi.ComponentResource("gpufleet:index:DeletionGuard", f"{entry}/{_NAME}", opts=options)
    guard.register_outputs({})
    return guard
