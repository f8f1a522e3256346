"""Prism Central's v4 REST API: basic auth, paging, filters, ETags and tasks, with switches for faults."""

import base64
import functools
import hashlib
import json
import operator
import re
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandbox.pki import issue_certificates
from sandbox.prism import views
from sandbox.prism.hardware import Document, new_id
from sandbox.prism.state import State, TaskError
from sandbox.web import Request, Response, Server

_ROUTE = re.compile(r"/api/(?P<namespace>\w+)/(unversioned|v4\.[23])/(?P<path>.+)")
_DEFAULT_LIMIT, _MOST_PER_PAGE = 50, 100
_VIEWS = {
    "hosts": views.hosts,
    "physical-gpu-profiles": views.physical_gpu_profiles,
    "virtual-gpu-profiles": views.virtual_gpu_profiles,
}


class _HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _SchemaError(Exception):
    """Takes the attribute's path, and the message."""


@dataclass
class Fault:
    status: int
    times: int
    matching: str = ""
    """A regular expression over `METHOD path`."""


@dataclass
class _Task:
    document: Document
    due: float
    relation: str
    work: Callable[[], str]


class PrismCentral:
    def __init__(self, state: State, folder: Path) -> None:
        self.state = state
        self.username, self.password = "admin", secrets.token_urlsafe()
        self.faults: list[Fault] = []
        self.task_seconds = 0.05
        self.stale_calls = self.stale_tasks = 0
        """How many times a VM changes by itself after it was read: before the call arrives, or while its task waits."""
        self.requests: list[str] = []
        self._tasks: dict[str, _Task] = {}
        self._lock = threading.Lock()
        certificates = issue_certificates(folder)
        self.ca_bundle = certificates.authority.read_text()
        self._server = Server(self._answer, certificates)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def _answer(self, request: Request) -> Response:
        with self._lock:
            self.requests.append(line := f"{request.method} {request.path}")
            self._finish_due_tasks()
            try:
                login = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
                if request.headers.get("Authorization") != f"Basic {login}":
                    raise _HttpError(401, "Authentication required.")
                for fault in self.faults:
                    if fault.times and re.search(fault.matching, line):
                        fault.times -= 1
                        raise _HttpError(fault.status, "The simulator was told to fail.")
                return self._route(request)
            except _HttpError as error:
                return Response({"data": {"error": [{"message": str(error), "severity": "ERROR"}]}}, error.status)
            except _SchemaError as error:
                faults = [{"attributePath": error.args[0], "location": "body", "message": error.args[1]}]
                detail = {"$objectType": "vmm.v4.error.SchemaValidationError", "validationErrorMessages": faults}
                return Response({"data": {"error": detail}}, 400)

    def _route(self, request: Request) -> Response:
        route, state = _ROUTE.fullmatch(request.path), self.state
        if (request.method, request.path) == ("POST", "/api/nutanix/v3/projects/list"):
            return _v3_page(state.projects, request.body)
        match request.method, route["path"].split("/") if route else []:
            case "OPTIONS", ["info"]:
                return Response({"data": "v4.3"})
            case "GET", ["config", "clusters"]:
                return _page(views.clusters(state.elements), request)
            case "GET", ["config", "clusters", element_id, view] if view in _VIEWS:
                element = _found({one.id: one for one in state.elements}, element_id)
                if element.refuses_gpu_calls and view != "hosts":
                    raise _HttpError(400, "The operation is not supported on this cluster.")
                return _page(_VIEWS[view](element), request)
            case "GET", ["config", "categories"]:
                return _page(state.categories, request)
            case "GET", ["config", "subnets"]:
                return _page(state.subnets, request)
            case "GET", ["config", "storage-containers"]:
                return _page(state.storage_containers, request)
            case "GET", ["config", "tasks", task_id]:
                return Response({"data": _found(self._tasks, task_id).document})
            case "GET", ["content", "images"]:
                return _page(list(state.images.values()), request)
            case "GET", ["content", "images", image_id]:
                return Response({"data": _found(state.images, image_id)})
            case "POST", ["content", "images"]:
                return self._task(request, "content:image", lambda: state.create_image(request.body))
            case "DELETE", ["content", "images", image_id] if _found(state.images, image_id):
                return self._task(request, "content:image", lambda: state.delete_image(image_id))
            case "GET", ["ahv", "config", "vms"]:
                return _page(list(state.vms.values()), request)
            case "GET", ["ahv", "config", "vms", vm_id]:
                vm = _found(state.vms, vm_id)
                return Response({"data": {"$reserved": {"$fv": "v4.r3"}, **vm}}, headers={"ETag": _etag(vm)})
            case "POST", ["ahv", "config", "vms"]:
                if "extId" not in request.body.get("cluster", {}):
                    raise _SchemaError("/cluster", 'Object has missing required properties (["extId"])')
                return self._task(request, "ahv:config:vm", lambda: state.create_vm(request.body))
            case "POST", ["ahv", "config", "vms", vm_id, "$actions", action]:
                return self._change_vm(request, vm_id, state.action(action))
            case "DELETE", ["ahv", "config", "vms", vm_id]:
                return self._change_vm(request, vm_id, state.delete_vm)
        raise _HttpError(404, f"No such API: {request.path}")

    def _change_vm(self, request: Request, vm_id: str, change: Callable[[str], str]) -> Response:
        vm = _found(self.state.vms, vm_id)
        if self.stale_calls:
            self.stale_calls -= 1
            vm["generationUuid"] = new_id()
        _require_etag(request, vm)

        def work() -> str:
            if self.stale_tasks:
                self.stale_tasks -= 1
                vm["generationUuid"] = new_id()
            if request.headers["If-Match"] != _etag(vm):
                raise TaskError("The If-Match header value does not match the VM's ETag.", "VMM-30303")
            return change(vm_id)

        return self._task(request, "ahv:config:vm", work)

    def _task(self, request: Request, relation: str, work: Callable[[], str]) -> Response:
        if not request.headers.get("NTNX-Request-Id"):
            raise _HttpError(400, "NTNX-Request-Id is required.")
        task_id = f"ZXJnb24=:{new_id()}"
        document = {"$objectType": "prism.v4.config.Task", "extId": task_id, "status": "RUNNING"}
        self._tasks[task_id] = _Task(document, time.monotonic() + self.task_seconds, f"vmm:{relation}", work)
        return Response({"data": {"$objectType": "prism.v4.config.TaskReference", "extId": task_id}}, 202)

    def _finish_due_tasks(self) -> None:
        for task in self._tasks.values():
            if task.document["status"] == "RUNNING" and task.due <= time.monotonic():
                try:
                    affected = [{"extId": task.work(), "rel": task.relation}]
                    task.document.update(status="SUCCEEDED", entitiesAffected=affected)
                except TaskError as error:
                    task.document.update(status="FAILED", errorMessages=[{"message": str(error), "code": error.code}])


def _found(entities: dict[str, Any], ext_id: str) -> Any:
    if ext_id not in entities:
        raise _HttpError(404, f"Entity {ext_id} was not found.")
    return entities[ext_id]


def _odata_filter(expression: str) -> Callable[[Document], bool]:
    field, text = "(name|key|cluster/extId)", "'((?:[^']|'')*)'"
    if match := re.fullmatch(f"{field} eq {text}", expression):
        test: Callable[[Any, str], bool] = operator.eq
    elif match := re.fullmatch(rf"startswith\({field}, ?{text}\)", expression):
        test = str.startswith
    else:
        raise _HttpError(400, "The filter is not valid OData.")
    path, wanted = match[1].split("/"), match[2].replace("''", "'")
    return lambda entity: test(functools.reduce(operator.getitem, path, entity), wanted)


def _page(entities: list[Document], request: Request) -> Response:
    if expression := request.query.get("$filter"):
        entities = list(filter(_odata_filter(expression), entities))
    if selection := request.query.get("$select"):
        kept = {"$objectType", *(name.partition("/")[0] for name in selection.split(","))}
        entities = [{key: entity[key] for key in entity.keys() & kept} for entity in entities]
    page, limit = int(request.query.get("$page", 0)), int(request.query.get("$limit", _DEFAULT_LIMIT))
    if not 1 <= limit <= _MOST_PER_PAGE:
        raise _HttpError(400, f"$limit must be from 1 to {_MOST_PER_PAGE}.")
    data = entities[page * limit : (page + 1) * limit]
    return Response({"metadata": {"totalAvailableResults": len(entities)}, **({"data": data} if data else {})})


def _v3_page(projects: dict[str, str], query: Document) -> Response:
    entities = [{"metadata": {"uuid": uuid}, "status": {"name": name}} for name, uuid in projects.items()]
    start = query.get("offset", 0)
    return Response(
        {"metadata": {"total_matches": len(entities)}, "entities": entities[start : start + query.get("length", 20)]}
    )


def _etag(entity: Document) -> str:
    return hashlib.sha256(json.dumps(entity, sort_keys=True).encode()).hexdigest()


def _require_etag(request: Request, entity: Document) -> None:
    if "If-Match" not in request.headers:
        raise _HttpError(428, "If-Match is required.")
    if request.headers["If-Match"] != _etag(entity):
        raise _HttpError(412, "The entity has changed.")
