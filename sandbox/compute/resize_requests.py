"""The life of a resize request, as Google's API reference and its guide to viewing and cancelling them give it."""

from datetime import timedelta

from sandbox.compute.project import Document, Project, RefusedError

_KEPT_AFTER_ITS_END = timedelta(days=14)


def cancel(project: Project, path: str) -> Document:
    if (request := project.get(path))["state"] != "ACCEPTED":
        raise RefusedError(400, "conditionNotMet", f"A resize request in state {request['state']} cannot be cancelled.")
    return end(project, path, "CANCELLED")


def delete(project: Project, path: str) -> Document:
    if project.get(path)["state"] == "ACCEPTED":
        raise RefusedError(400, "conditionNotMet", "A resize request that is still active cannot be deleted.")
    return project.delete(path)


def end(project: Project, path: str, state: str) -> Document:
    """A request's VMs count in the group's target size from its start, and go on counting only if it succeeds."""
    request = project.get(path)
    request["state"] = state
    project.ended[path] = project.now
    if state != "SUCCEEDED":
        project.grow_group(path, -request["resizeBy"])
    return request


def expire(project: Project) -> None:
    for path, when in list(project.ended.items()):
        if project.now - when >= _KEPT_AFTER_ITS_END:
            del project.ended[path]
            project.documents.pop(path, None)
