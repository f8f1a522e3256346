"""Reads Pods."""

from sandbox.compute.project import Document


def path_of(pod: Document) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def is_running(pod: Document) -> bool:
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def runs(pod: Document, word: str) -> bool:
    """Whether a program or a flag is on one of the Pod's command lines."""
    return any(word in each.get("command", []) + each.get("args", []) for each in pod["spec"]["containers"])


def container_of(pod: Document, name: str) -> Document | None:
    return next((each for each in pod["spec"]["containers"] if each["name"] == name), None)


def environment_of(pod: Document, container: Document) -> dict[str, str]:
    def value(variable: Document) -> str:
        if not (field := variable.get("valueFrom", {}).get("fieldRef")):
            return str(variable.get("value", ""))
        section, name = field["fieldPath"].split(".", 1)
        return str(pod[section].get(name, ""))

    return {variable["name"]: value(variable) for variable in container.get("env", [])}


def config_map_at(pod: Document, container: Document, mount_path: str) -> str:
    """The API path of the ConfigMap that is mounted there."""
    mount = next(each for each in container["volumeMounts"] if each["mountPath"] == mount_path)
    volume = next(each for each in pod["spec"]["volumes"] if each["name"] == mount["name"])
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/configmaps/{volume['configMap']['name']}"
