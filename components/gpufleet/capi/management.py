"""Reads objects from the management cluster, through the official Kubernetes client."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gpufleet.inputs.extras import CloudError, import_extra
from gpufleet.inputs.trees import Json

_TIMEOUT_SECONDS = 20


class Management:
    """`config` holds the stack's `kubernetes:` keys."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._kubernetes = kubernetes = import_extra("kubernetes", "status")
        self._transport_error = import_extra("urllib3", "status").exceptions.HTTPError
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        context, kubeconfig = config.get("context"), str(config.get("kubeconfig") or "")
        self._label = f"context {context}" if context else "the management cluster"
        try:
            if "\n" in kubeconfig or kubeconfig.startswith("{"):
                client = kubernetes.config.new_client_from_config_dict(yaml.safe_load(kubeconfig), context)
            else:
                path = str(Path(kubeconfig).expanduser()) if kubeconfig else None
                client = kubernetes.config.new_client_from_config(path, context, persist_config=False)
        except (kubernetes.config.ConfigException, yaml.YAMLError, OSError):
            raise CloudError(f"{self._label} is not in a readable kubeconfig; check KUBECONFIG") from None
        self._custom = kubernetes.client.CustomObjectsApi(client)
        self._core = kubernetes.client.CoreV1Api(client)

    def objects(self, api_version: str, plural: str, namespace: str, selector: str = "") -> list[Json] | None:
        """None if the kind is not installed."""
        group, version = api_version.split("/")
        return self._list(
            self._custom.list_namespaced_custom_object, group, version, namespace, plural, label_selector=selector
        )

    def warnings(self, namespace: str) -> list[Json]:
        return self._list(self._core.list_namespaced_event, namespace, field_selector="type=Warning") or []

    def secret_metadata(self, namespace: str, selector: str) -> list[Json]:
        secrets = self._list(self._core.list_namespaced_secret, namespace, label_selector=selector) or []
        return [{"kind": "Secret", "metadata": secret["metadata"]} for secret in secrets]

    def _list(self, method: Any, *args: str, **query: str) -> list[Json] | None:
        try:
            response = method(*args, **query, _preload_content=False, _request_timeout=_TIMEOUT_SECONDS)
            return list(json.loads(response.data)["items"])
        except self._kubernetes.client.ApiException as error:
            if error.status == 404:
                return None
            raise CloudError(f"{self._label} answered {error.status} {error.reason}; check your access") from None
        except (self._transport_error, OSError):
            raise CloudError(f"{self._label} could not be reached; check its address and your network") from None
