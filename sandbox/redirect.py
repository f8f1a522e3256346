"""An admission webhook that points every GCP cluster at the simulator, so that stacks need no sandbox settings."""

import base64
import json
from typing import Any

from sandbox.processes import free_port

PATH = "/redirect"


def registration() -> dict[str, Any]:
    rule = {
        "apiGroups": ["cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"],
        "apiVersions": ["*"],
        "resources": ["clusters", "gcpclusters"],
        "operations": ["CREATE"],
    }
    webhook = {
        "name": "redirect.sandbox.invalid",
        "clientConfig": {"service": {"path": PATH}},
        "rules": [rule],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {"kind": "MutatingWebhookConfiguration", "metadata": {"name": "sandbox"}, "webhooks": [webhook]}


def review(admission: dict[str, Any], compute_url: str) -> dict[str, Any]:
    item, changes = admission["request"]["object"], {}
    if item["kind"] == "GCPCluster":
        changes["/spec/serviceEndpoints"] = {"compute": compute_url}
    elif item["spec"].get("infrastructureRef", {}).get("kind") == "GCPCluster":
        # Every load balancer here is on loopback, and only root may listen on 443.
        network = {"apiServerPort": free_port(), **item["spec"].get("clusterNetwork", {})}
        changes["/spec/clusterNetwork"] = network
    patch = json.dumps([{"op": "add", "path": path, "value": value} for path, value in changes.items()])
    response = {
        "uid": admission["request"]["uid"],
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": base64.b64encode(patch.encode()).decode(),
    }
    return {"apiVersion": admission["apiVersion"], "kind": "AdmissionReview", "response": response}
