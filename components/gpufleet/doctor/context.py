"""The management cluster, and how a shell command names it."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from gpufleet.management.client.kubernetes_api import KubernetesApi


class Context:
    def __init__(self, settings: Mapping[str, object]) -> None:
        """`settings` are those of the Kubernetes provider."""
        self.api = KubernetesApi(settings)
        self.kinds_in = cache(self.api.kinds_in)
        self._name, kubeconfig = settings.get("context"), settings.get("kubeconfig")
        # A kubeconfig that is given as text is a secret.
        is_path = isinstance(kubeconfig, str) and re.fullmatch(r"[^\n{\[]+", kubeconfig)
        self._file = [f"--kubeconfig={Path(str(kubeconfig)).expanduser()}"] if is_path else []

    def kubectl(self, *arguments: str) -> str:
        return shlex.join(["kubectl", *self._flags("--context"), *arguments])

    def clusterctl(self, *arguments: str) -> str:
        return shlex.join(["clusterctl", *arguments, *self._flags("--kubeconfig-context")])

    def _flags(self, for_context: str) -> list[str]:
        return [*self._file, *([f"{for_context}={self._name}"] if self._name else [])]
