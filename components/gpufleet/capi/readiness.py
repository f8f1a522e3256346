"""What `pulumi up` waits for, in the form of the `pulumi.com/waitFor` annotation."""


def _holds(test: str) -> str:
    """An RFC 9535 filter that selects something only while the test is true."""
    return f"jsonpath={{[?{test}]}}"


CLUSTER_INITIALIZED = ("condition=ControlPlaneInitialized",)

# True of a new control plane, which idles until its Cluster exists and so cannot be awaited.
# False during an upgrade, which holds the pools back until the control plane is done.
NOT_UPGRADING = (_holds("!$.status.version || $.status.version == $.spec.version"),)

POOL_ROLLED_OUT = (
    # Available alone stays true throughout a rollout.
    "condition=Available",
    _holds("$.status.replicas == $.spec.replicas"),
    _holds("$.status.availableReplicas == $.spec.replicas"),
    _holds("$.status.upToDateReplicas == $.spec.replicas"),
    # For a moment after an edit, upToDateReplicas still counts the old machines. This count never does.
    _holds("!$.status.deprecated || $.status.deprecated.v1beta1.updatedReplicas == $.spec.replicas"),
)


def topology_rolled_out(*, held: bool) -> tuple[str, ...]:
    """For a Cluster that carries its pools. Its topology never counts as reconciled while one is held."""
    reconciled = () if held else ("condition=TopologyReconciled",)
    return (*CLUSTER_INITIALIZED, *reconciled, "condition=WorkersAvailable", "condition=RollingOut=False")
