"""What the Kubernetes provider waits for, in the form of the `pulumi.com/waitFor` annotation.

This is the fallback for a management cluster that only the provider can reach. It sees one object at a time, so it
cannot wait for charts, and can miss the start of a topology's rollout. `management/apply/wait.py` has neither limit.
"""


def _holds(test: str) -> str:
    """An RFC 9535 filter that selects something only while the test is true."""
    return f"jsonpath={{[?{test}]}}"


def _at_full_size(status: str, desired: str) -> tuple[str, ...]:
    return tuple(f"{status}.{count} == {desired}" for count in ("replicas", "availableReplicas", "upToDateReplicas"))


def _summed_up(part: str) -> tuple[str, ...]:
    """A test on the Cluster's own counts of its control-plane or worker machines."""
    return tuple(map(_holds, _at_full_size(f"$.status.{part}", f"$.status.{part}.desiredReplicas")))


CONTROL_PLANE_READY = ("condition=ControlPlaneInitialized", *_summed_up("controlPlane"))

# True of a new control plane, which idles until its Cluster exists and so cannot be awaited.
# False during an upgrade, which holds the pools back until the control plane is done.
NOT_UPGRADING = (_holds("!$.status.version || $.status.version == $.spec.version"),)

POOL_ROLLED_OUT = (
    # Available alone stays true throughout a rollout.
    "condition=Available",
    *map(_holds, _at_full_size("$.status", "$.spec.replicas")),
    # For a moment after an edit, upToDateReplicas still counts the old machines. This count never does.
    _holds("!$.status.deprecated || $.status.deprecated.v1beta1.updatedReplicas == $.spec.replicas"),
)


def topology_rolled_out(*, held: bool) -> tuple[str, ...]:
    """The wait for a Cluster with a topology. While a pool is held, the topology never counts as reconciled."""
    reconciled = () if held else ("condition=TopologyReconciled",)
    workers = ("condition=WorkersAvailable", *_summed_up("workers"))
    return (*CONTROL_PLANE_READY, *reconciled, *workers, "condition=RollingOut=False")
