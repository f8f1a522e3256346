"""The calls of Service Usage, Resource Manager, Organization Policy and IAM, after their discovery documents."""

import base64
import secrets

from sandbox.compute.project import Document, Project, RefusedError
from sandbox.web import Request

_APIS = [f"{name}.googleapis.com" for name in ("cloudresourcemanager", "compute", "iam", "iamcredentials", "sts")]


def answer(project: Project, request: Request, path: str) -> Document:
    target, _, action = path.rpartition(":")
    body = request.body
    match request.method, action.split("/"):
        case "GET", [""]:
            return {"projectId": project.name, "projectNumber": "1", "lifecycleState": "ACTIVE"}
        case "POST", ["testIamPermissions"]:
            held = [name for name in body["permissions"] if project.permissions is None or name in project.permissions]
            return {"permissions": held} if held else {}
        case "POST", ["getIamPolicy"]:
            return project.access.get(f"{target}:policy", {"etag": "ACAB"})
        case "POST", ["setIamPolicy"]:
            return _set_policy(project, target, body["policy"])
        case "GET", ["getEffectivePolicy"]:
            is_enforced = target.removeprefix("policies/") in project.enforced_constraints
            return {"name": f"projects/1/{target}", "spec": {"rules": [{"enforce": is_enforced}]}}
        case "GET", ["services", name]:
            return _service(project, name)
        case "GET", ["services"]:
            return {"services": [_service(project, name) for name in _APIS if name not in project.disabled_apis]}
        case "POST", ["enable" | "batchEnable" | "disable"]:
            names = set(body.get("serviceIds", [target.removeprefix("services/")]))
            disabled = set(project.disabled_apis)
            project.disabled_apis = sorted(disabled | names if action == "disable" else disabled - names)
            return {"name": "operations/done", "done": True}
        case "POST", ["serviceAccounts"]:
            email = f"{body['accountId']}@{project.name}.iam.gserviceaccount.com"
            account = {**body["serviceAccount"], "email": email, "projectId": project.name, "uniqueId": "1"}
            return _add(project, f"{path}/{email}", account)
        case "POST", ["serviceAccounts", email, "keys"]:
            _get(project, f"serviceAccounts/{email}")
            if any(name.endswith(".disableServiceAccountKeyCreation") for name in project.enforced_constraints):
                raise RefusedError(400, "failedPrecondition", "Key creation is not allowed on this service account.")
            key = _add(project, f"{path}/{secrets.token_hex(20)}", {"keyAlgorithm": body["keyAlgorithm"]})
            return key | {"privateKeyData": base64.b64encode(b'{"type": "service_account"}').decode()}
        case "POST", ["roles"]:
            return _add(project, f"{path}/{body['roleId']}", body["role"])
        case "DELETE", _:
            _get(project, path)
            project.access = {key: each for key, each in project.access.items() if not key.startswith(path)}
            return {}
    return _get(project, path)


def _service(project: Project, name: str) -> Document:
    return {"name": f"projects/1/services/{name}", "state": "DISABLED" if name in project.disabled_apis else "ENABLED"}


def _get(project: Project, path: str) -> Document:
    if path not in project.access:
        raise RefusedError(404, "notFound", f"{path} was not found.")
    return project.access[path]


def _add(project: Project, path: str, document: Document) -> Document:
    if path in project.access:
        raise RefusedError(409, "alreadyExists", f"{path} already exists.")
    return project.access.setdefault(path, {**document, "name": f"projects/{project.name}/{path}"})


def _set_policy(project: Project, target: str, policy: Document) -> Document:
    """Google refuses a role or an account that does not exist yet, so grants have an order."""
    if policy.get("etag") != project.access.get(f"{target}:policy", {"etag": "ACAB"})["etag"]:
        raise RefusedError(409, "aborted", "There were concurrent policy changes.")
    named = [target] if target else []
    for binding in policy.get("bindings", []):
        named += [binding["role"].split("/", 2)[2]] if binding["role"].startswith("projects/") else []
        own = (each for each in binding["members"] if each.endswith(f"@{project.name}.iam.gserviceaccount.com"))
        named += [each.replace("serviceAccount:", "serviceAccounts/") for each in own]
    if missing := [path for path in named if path not in project.access]:
        raise RefusedError(400, "badRequest", f"{missing[0]} does not exist.")
    project.access[f"{target}:policy"] = {**policy, "etag": secrets.token_hex(4)}
    return project.access[f"{target}:policy"]
