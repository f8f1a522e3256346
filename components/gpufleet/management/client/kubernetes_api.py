"""Reads objects from the management cluster and its workload clusters, through the official Kubernetes client."""

import base64
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gpufleet.capi.objects import plural_of
from gpufleet.checks.cloud_errors import CloudError, import_late
from gpufleet.values.trees import Json, item_at, value_at
from gpufleet.values.wording import snake_case

_CONNECT_AND_READ_SECONDS = (10, 30)


class RefusedError(CloudError):
    """The cluster refused the request or the login, and would do so again."""


class ForbiddenError(RefusedError):
    """The cluster answered 403."""


class BusyError(CloudError):
    """The cluster answered 429, or with an error of its own, which may pass."""


def import_client() -> Any:
    """Imports the Kubernetes client on demand. It takes up to a second, which `gpufleet check` must not pay."""
    return import_late("kubernetes")


def _is_in_a_pod_with_no_kubeconfig(kubernetes: Any) -> bool:
    """Whether Pulumi's provider would use the Pod's own account, as it does under Pulumi's operator."""
    paths = kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION.split(os.pathsep)
    return "KUBERNETES_SERVICE_HOST" in os.environ and not any(Path(path).expanduser().exists() for path in paths)


class KubernetesApi:
    """`config` holds the `context` and `kubeconfig` of a Kubernetes provider."""

    def __init__(self, config: Mapping[str, Any], label: str = "the management cluster") -> None:
        self.config = {key: config[key] for key in ("context", "kubeconfig") if config.get(key)}
        self._kubernetes = kubernetes = import_client()
        self._transport_error = import_late("urllib3").exceptions.HTTPError
        context, kubeconfig = config.get("context") or None, config.get("kubeconfig") or ""
        self._label = f"context {context}" if context else label
        settings = kubernetes.client.Configuration()
        # Each retry would be logged to the terminal. Whatever polls tries again by itself.
        settings.retries = 0
        try:
            if isinstance(kubeconfig, str) and ("\n" in kubeconfig or kubeconfig.startswith("{")):
                kubeconfig = yaml.safe_load(kubeconfig)
            if isinstance(kubeconfig, dict):
                kubernetes.config.load_kube_config_from_dict(kubeconfig, context, settings, persist_config=False)
            elif not self.config and _is_in_a_pod_with_no_kubeconfig(kubernetes):
                kubernetes.config.load_incluster_config(settings)
            else:
                path = str(Path(kubeconfig).expanduser()) if kubeconfig else None
                kubernetes.config.load_kube_config(path, context, settings, persist_config=False)
        # The client meets a malformed kubeconfig with whatever error its first wrong field causes.
        except (kubernetes.config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError, AttributeError):
            fix = "check KUBECONFIG, and the context's name (`pulumi config set kubernetes:context NAME`)"
            raise CloudError(f"{self._label} is not in a readable kubeconfig; {fix}") from None
        client = kubernetes.client.ApiClient(settings)
        self._custom = kubernetes.client.CustomObjectsApi(client)
        self._core = kubernetes.client.CoreV1Api(client)
        self._client = client

    def objects(self, api_version: str, kind: str, namespace: str | None, **selectors: str) -> list[Json] | None:
        """The objects of a kind, or None if it is not installed. With no namespace, those of every namespace."""
        if api_version == "v1":
            noun = snake_case(kind).lower()
            name = f"list_namespaced_{noun}" if namespace else f"list_{noun}_for_all_namespaces"
            items = self._list(getattr(self._core, name), *filter(None, [namespace]), **selectors)
        else:
            method = (
                self._custom.list_namespaced_custom_object if namespace else self._custom.list_cluster_custom_object
            )
            items = self._list(
                method, *api_version.split("/"), *filter(None, [namespace]), plural_of(kind), **selectors
            )
        # The items of a built-in kind's list do not say what they are.
        return items and [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def kinds_in(self, api_version: str) -> set[str]:
        """Anyone who is logged in may ask this."""
        served = self._call(self._custom.get_api_resources, *api_version.split("/"))
        return {each["kind"] for each in served.get("resources", [])} if served else set()

    def preferred_version(self, group: str) -> str | None:
        """Returns the version that an API group as a whole prefers, such as `v1beta1`."""
        groups = self._call(self._kubernetes.client.ApisApi(self._client).get_api_versions) or {}
        version: str | None = item_at(groups, ["groups", group, "preferredVersion", "version"])
        return version

    def delete(self, api_version: str, kind: str, namespace: str, name: str, uid: str) -> None:
        """Deletes a custom object if it still has this UID, and returns without waiting for any finalizer."""
        path = *api_version.split("/"), namespace, plural_of(kind), name
        if value_at(self._call(self._custom.get_namespaced_custom_object, *path), "metadata.uid") == uid:
            self._call(self._custom.delete_namespaced_custom_object, *path, body={"preconditions": {"uid": uid}})

    def has_namespace(self, name: str) -> bool:
        return self._call(self._core.read_namespace, name) is not None

    def may(self, verb: str, group: str, resource: str, namespace: str) -> bool:
        """This is a POST, which stores nothing."""
        plural, _, part = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": plural, "subresource": part, "namespace": namespace}
        review = self._kubernetes.client.AuthorizationV1Api(self._client).create_self_subject_access_review
        return bool(value_at(self._call(review, {"spec": {"resourceAttributes": asked}}), "status.allowed"))

    def username(self) -> str:
        review = self._kubernetes.client.AuthenticationV1Api(self._client).create_self_subject_review
        return str(value_at(self._call(review, {"metadata": {}}), "status.userInfo.username", "USER"))

    def config_map(self, namespace: str, name: str) -> Json | None:
        return self._call(self._core.read_namespaced_config_map, name, namespace)

    def warnings(self, namespace: str) -> list[Json]:
        return self._list(self._core.list_namespaced_event, namespace, field_selector="type=Warning") or []

    def secret_metadata(self, namespace: str, selector: str) -> list[Json]:
        secrets = self._list(self._core.list_namespaced_secret, namespace, label_selector=selector) or []
        return [{"kind": "Secret", "metadata": secret["metadata"]} for secret in secrets]

    def nodes(self, selector: str) -> list[Json]:
        return self._list(self._core.list_node, label_selector=selector) or []

    def pods(self, namespace: str) -> list[Json]:
        return self._list(self._core.list_namespaced_pod, namespace) or []

    def running_pods(self, **selectors: str) -> list[Json]:
        """Returns the Pods of every namespace that have a node, and have not ended."""
        not_ended = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        return self._list(self._core.list_pod_for_all_namespaces, field_selector=not_ended, **selectors) or []

    def label(self, api_version: str, kind: str, namespace: str, name: str, labels: Mapping[str, str]) -> None:
        """Adds labels to a custom object."""
        path = *api_version.split("/"), namespace, plural_of(kind), name
        self._call(self._custom.patch_namespaced_custom_object, *path, body={"metadata": {"labels": dict(labels)}})

    def volumes(self) -> list[Json]:
        """Returns the PersistentVolumes."""
        return self._list(self._core.list_persistent_volume) or []

    def create_core(self, body: Json) -> None:
        """Creates a namespaced object of the core group."""
        method = getattr(self._core, f"create_namespaced_{snake_case(body['kind']).lower()}")
        self._call(method, body["metadata"]["namespace"], body)

    def delete_core(self, item: Json) -> None:
        """Starts to delete a namespaced object of the core group. One that has gone is no error."""
        method = getattr(self._core, f"delete_namespaced_{snake_case(item['kind']).lower()}")
        self._call(method, item["metadata"]["name"], item["metadata"]["namespace"])

    def has_secret(self, namespace: str, name: str) -> bool:
        return self._call(self._core.read_namespaced_secret, name, namespace) is not None

    def workload(self, namespace: str, cluster: str) -> "KubernetesApi | None":
        """The cluster's own API, once Cluster API has written its kubeconfig."""
        if not (secret := self._call(self._core.read_namespaced_secret, f"{cluster}-kubeconfig", namespace)):
            return None
        kubeconfig = yaml.safe_load(base64.b64decode(secret["data"]["value"]))
        # A kubeconfig can name commands to run and files to read. From a Secret, only the certificates are taken.
        for entry in kubeconfig["users"]:
            entry["user"] = {key: value for key, value in entry["user"].items() if key.endswith("-data")}
        return KubernetesApi({"kubeconfig": kubeconfig}, f"cluster {cluster}")

    def _list(self, method: Any, *args: str, **query: str) -> list[Json] | None:
        found = self._call(method, *args, **query)
        if found is not None and "items" not in found:
            raise CloudError(f"{self._label} gave an answer that is no list of objects; check any proxy before it")
        return None if found is None else list(found["items"])

    def _call(self, method: Any, *args: str | Json, **query: str | Json) -> Json | None:
        try:
            response = method(*args, **query, _preload_content=False, _request_timeout=_CONNECT_AND_READ_SECONDS)
            return dict(json.loads(response.data))
        except self._kubernetes.client.ApiException as error:
            if error.status == 404:
                return None
            if error.status == 429 or error.status >= 500:
                raise BusyError(f"{self._label} answered {error.status} {error.reason}; try again") from None
            kind = ForbiddenError if error.status == 403 else RefusedError
            raise kind(f"{self._label} answered {error.status} {error.reason}; check your access") from None
        except (self._transport_error, OSError):
            raise CloudError(f"{self._label} could not be reached; check its address and your network") from None
        except ValueError:
            raise CloudError(f"{self._label} gave an answer that is not JSON; check any proxy before it") from None
