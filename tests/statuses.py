"""Objects as their controllers report on them."""

from datetime import UTC, datetime, timedelta

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def conditions(minutes_ago=0, **states):
    """Each state is a status, or a status with a reason and a message."""
    since = (NOW - timedelta(minutes=minutes_ago)).isoformat()
    return [
        {"type": name, "lastTransitionTime": since, "observedGeneration": 2}
        | dict(zip(("status", "reason", "message"), state.split(" ", 2), strict=False))
        for name, state in states.items()
    ]


def item(kind, name, spec=None, labels=None, **status):
    metadata = {"name": name, "namespace": "default", "uid": name, "generation": 2, "labels": labels or {}}
    return {"kind": kind, "metadata": metadata, "spec": spec or {}, "status": {"observedGeneration": 2, **status}}
