"""Compute Engine's REST API over simulated projects, and the switches that tests turn."""

import re
import secrets
import threading
import uuid

from sandbox.compute import hardware, manager, permissions, resize_requests
from sandbox.compute.project import Document, Project, RefusedError
from sandbox.web import Request, Response

_ROUTE = re.compile(r"/(?P<api>compute/(v1|beta)|manager/v1|simulator)/projects/(?P<project>[^/:]+)[/:]?(?P<path>.*)")
_SCOPE = re.compile(r"global|(regions|zones)/[^/]+")
_COLLECTION = re.compile(rf"zones|({_SCOPE.pattern})/\w+(/[^/]+/resizeRequests)?")
_GROUP_ACTIONS = ("addInstances", "removeInstances", "listInstances")


class ComputeApi:
    """`/simulator/projects/P` shows a project (GET), sets its stock and quota (PATCH), and ends things (POST).

    A POST takes a VM's path and `/preempt`, or a resize request's and `/SUCCEEDED` or `/FAILED`.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe()
        self.lock = threading.Lock()
        self.projects: dict[str, Project] = {}
        self._operations: dict[str, Document] = {}
        self._members: dict[str, set[str]] = {}

    def answer(self, request: Request) -> Response:
        if request.path == "/token":
            return Response({"access_token": self.token, "token_type": "Bearer", "expires_in": 3600})
        try:
            if request.headers.get("Authorization") != f"Bearer {self.token}":
                raise RefusedError(401, "authError", "Request had invalid authentication credentials.")
            if not (route := _ROUTE.fullmatch(request.path)):
                raise RefusedError(404, "notFound", "The requested URL was not found on this server.")
            with self.lock:
                # IAM finds an account's project from its email.
                name = re.sub(r".*@|\..*", "", route["path"]) if route["project"] == "-" else route["project"]
                project = self.projects.setdefault(name, Project(name))
                resize_requests.expire(project)
                serve = {"simulator": self._switch, "manager/v1": manager.answer}.get(route["api"], self._compute)
                return Response(serve(project, request, route["path"]))
        except RefusedError as error:
            detail = {"domain": "global", "reason": error.reason, "message": str(error)}
            return Response({"error": {"code": error.status, "message": str(error), "errors": [detail]}}, error.status)

    def _switch(self, project: Project, request: Request, path: str) -> Document:
        if request.method == "PATCH":
            vars(project).update(request.body)
        elif request.method == "POST" and "/resizeRequests/" in path:
            resize_requests.end(project, *path.rsplit("/", 1))
        elif request.method == "POST":
            project.get(path.removesuffix("/preempt"))["status"] = "TERMINATED"
        return {
            "documents": dict(project.documents),
            "requests": list(project.requests),
            "access": dict(project.access),
            "denied": sorted(set(project.denied)),
            "vms": [_summary(vm) for vm in project.vms],
        }

    def _compute(self, project: Project, request: Request, path: str) -> Document:
        if denied := next((name for name in project.forbidden if name in path.split("/")), None):
            raise RefusedError(403, "forbidden", f"Required 'compute.{denied}.get' permission for '{path}'")
        if project.permissions is not None:
            lacking = sorted(permissions.needed_for(request.method, path, request.body) - set(project.permissions))
            project.denied += lacking
            if lacking:
                raise RefusedError(403, "forbidden", f"Required '{lacking[0]}' permission for '{path}'")
        if "/operations/" in path:
            return self._operations[path.removesuffix("/wait").rpartition("/")[2]]
        if request.method == "GET":
            return {"items": project.listing(path)} if _COLLECTION.fullmatch(path) else project.get(path)
        target, _, action = path.rpartition("/")
        if action in _GROUP_ACTIONS:
            return self._instance_group(project, target, action, request.body)
        record = {"method": request.method, "path": path, "body": request.body, "made": False}
        project.requests.append(record)
        try:
            operation = self._operation(project, path, self._change(project, request, path))
        except RefusedError as error:
            if not error.later:
                raise
            operation = self._operation(project, path, {})
            operation["error"] = {"errors": [{"code": error.reason, "message": str(error)}]}
            operation["httpErrorStatusCode"] = error.status
            return operation
        record["made"] = True
        return operation

    def _change(self, project: Project, request: Request, path: str) -> Document:
        if "/resizeRequests/" in path:
            change = resize_requests.delete if request.method == "DELETE" else resize_requests.cancel
            return change(project, path.removesuffix("/cancel"))
        if request.method == "DELETE":
            return project.delete(path)
        if request.method == "POST" and _COLLECTION.fullmatch(path):
            return project.insert(path, request.body)
        document = project.get(path.removesuffix("/setLabels"))
        document.update(request.body)
        return document

    def _instance_group(self, project: Project, path: str, action: str, body: Document) -> Document:
        group = project.get(path)
        members = self._members.setdefault(group["id"], set())
        if action == "listInstances":
            return {"items": [{"instance": link, "status": "RUNNING"} for link in sorted(members)]}
        change = members.update if action == "addInstances" else members.difference_update
        change(each["instance"] for each in body["instances"])
        return self._operation(project, path, group)

    def _operation(self, project: Project, path: str, target: Document) -> Document:
        scope = _SCOPE.match(path)
        assert scope
        name = f"operation-{uuid.uuid4().hex}"
        self._operations[name] = {
            "kind": "compute#operation",
            "name": name,
            "status": "DONE",
            "progress": 100,
            "selfLink": project.link(f"{scope[0]}/operations/{name}"),
            "targetLink": target.get("selfLink", ""),
            "targetId": target.get("id", "0"),
            **({scope[1].removesuffix("s"): project.link(scope[0])} if scope[1] else {}),
        }
        return self._operations[name]


def _summary(vm: Document) -> Document:
    """A VM as it was requested."""
    accelerator: Document = next(iter(vm.get("guestAccelerators", [])), {})
    scheduling = vm.get("scheduling", {})
    return {
        "name": vm["name"],
        "zone": hardware.last_part(vm["zone"]),
        "status": vm["status"],
        "machineType": hardware.last_part(vm["machineType"]),
        "acceleratorType": accelerator.get("acceleratorType"),
        "acceleratorCount": accelerator.get("acceleratorCount", 0),
        "scopes": [scope for account in vm.get("serviceAccounts", []) for scope in account["scopes"]],
        "onHostMaintenance": scheduling.get("onHostMaintenance"),
        "provisioningModel": "PREEMPTIBLE" if scheduling.get("preemptible") else scheduling.get("provisioningModel"),
    }
