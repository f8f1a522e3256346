"""The management cluster's controllers, with their CRDs and webhooks."""

import base64
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sandbox import tools
from sandbox.apiserver import Api
from sandbox.pki import Certificates
from sandbox.processes import LOOPBACK, Processes, free_port, wait_for
from sandbox.web import Proxy

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_TOPOLOGY = {"feature-gates": "ClusterTopology=true"}


@dataclass(frozen=True)
class _Manager:
    name: str
    module: tools.GoModule
    flags: Mapping[str, str] = field(default_factory=dict)


_MANAGERS = [
    _Manager("capi", tools.CLUSTER_API, _TOPOLOGY),
    _Manager("kubeadm-bootstrap", tools.CLUSTER_API),
    _Manager("kubeadm-control-plane", tools.CLUSTER_API, _TOPOLOGY),
    _Manager("capg", tools.PROVIDERS),
    _Manager("caaph", tools.PROVIDERS),
]


def start_controllers(
    processes: Processes, api: Api, kubeconfig: Path, certificates: Certificates, google_key: Path, charts: Proxy
) -> None:
    # Without the garbage collector, a teardown test would prove nothing.
    collector = {"kubeconfig": kubeconfig, "controllers": "garbagecollector,namespace", "secure-port": 0}
    ports = {manager.name: free_port() for manager in _MANAGERS}
    names = [name for manager in _MANAGERS for name in _install(api, manager, ports[manager.name], certificates)]
    wait_for("the CRDs", lambda: all(_is_established(api.get(f"{CRDS}/{name}")) for name in names))
    program = tools.KUBERNETES.install() / "bin/kube-controller-manager"
    processes.start("garbage-collector", program, {**collector, "leader-elect": "false"})
    environment = {
        "KUBECONFIG": str(kubeconfig),
        "SSL_CERT_FILE": str(certificates.authority),
        # With no key, Google's client would go looking for a metadata server.
        "GOOGLE_APPLICATION_CREDENTIALS": str(google_key),
        **charts.variables,
    }
    health = {}
    for manager in _MANAGERS:
        health[manager.name] = address = f"{LOOPBACK}:{free_port()}"
        flags = {
            "webhook-port": ports[manager.name],
            "webhook-cert-dir": certificates.folder,
            "health-addr": address,
            "diagnostics-address": 0,
            **manager.flags,
        }
        processes.start(manager.name, manager.module.install() / "bin" / manager.name, flags, environment)
    for name, address in health.items():
        processes.wait_until_up(name, functools.partial(_is_ready, address))


def register_webhooks(api: Api, registration: dict[str, Any], base_url: str, certificates: Certificates) -> None:
    for webhook in registration["webhooks"]:
        webhook["clientConfig"] = _client_config(base_url + webhook["clientConfig"]["service"]["path"], certificates)
    api.create(f"/apis/admissionregistration.k8s.io/v1/{registration['kind'].lower()}s", registration)


def _install(api: Api, manager: _Manager, port: int, certificates: Certificates) -> list[str]:
    """Does to upstream's raw manifests what its kustomize files would. Returns the names of the CRDs."""
    url, names = f"https://{LOOPBACK}:{port}", []
    for file in sorted((manager.module.install() / "config" / manager.name).iterdir()):
        for manifest in filter(None, yaml.load_all(file.read_bytes(), yaml.CSafeLoader)):
            metadata = manifest["metadata"]
            if manifest["kind"] != "CustomResourceDefinition":
                metadata["name"] = f"{manager.name}-{metadata['name']}"
                register_webhooks(api, manifest, url, certificates)
                continue
            versions = [version["name"] for version in manifest["spec"]["versions"] if version["served"]]
            # Cluster API finds a provider's API version through these labels.
            metadata["labels"] = {f"cluster.x-k8s.io/{name}": name for name in versions if "beta" in name}
            if len(versions) > 1:
                webhook = {
                    "clientConfig": _client_config(f"{url}/convert", certificates),
                    "conversionReviewVersions": ["v1"],
                }
                manifest["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
            api.create(CRDS, manifest)
            names.append(metadata["name"])
    return names


def _client_config(url: str, certificates: Certificates) -> dict[str, str]:
    return {"url": url, "caBundle": base64.b64encode(certificates.authority.read_bytes()).decode()}


def _is_established(crd: dict[str, Any]) -> bool:
    conditions = crd["status"].get("conditions") or []
    return any(condition["type"] == "Established" and condition["status"] == "True" for condition in conditions)


def _is_ready(address: str) -> bool:
    return bool(Api(f"http://{address}", "", "").request("GET", "/readyz").ok)
