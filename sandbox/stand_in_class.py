"""A ClusterClass with the name of CAREN's, since Cluster API refuses any edit to a Cluster whose class is missing.

It takes any value for CAREN's variables, and its kinds have no controller, so nothing is ever provisioned.
"""

from typing import Any

from sandbox.apiserver import Api
from sandbox.controllers import CRDS
from sandbox.processes import wait_for

_GROUP, _VERSION = "infrastructure.cluster.x-k8s.io", "v1beta2"
_KINDS = ("StandIn", "StandInTemplate", "StandInPlane", "StandInPlaneTemplate")
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
CARENS_VARIABLES = [
    {"name": name, "required": False, "schema": {"openAPIV3Schema": _ANYTHING}}
    for name in ("clusterConfig", "workerConfig")
]


def install_kinds(api: Api) -> None:
    for kind in _KINDS:
        version = {"name": _VERSION, "served": True, "storage": True, "schema": {"openAPIV3Schema": _ANYTHING}}
        metadata = {"name": f"{_plural(kind)}.{_GROUP}", "labels": {f"cluster.x-k8s.io/{_VERSION}": _VERSION}}
        names = {"kind": kind, "plural": _plural(kind)}
        spec = {"group": _GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
        api.create(CRDS, {"metadata": metadata, "spec": spec})


def install_class(api: Api, namespace: str) -> None:
    def template(kind: str) -> dict[str, Any]:
        identity = {"apiVersion": f"{_GROUP}/{_VERSION}", "kind": kind}
        body = {**identity, "metadata": {"name": "stand-in"}, "spec": {"template": {"spec": {}}}}
        wait_for(kind, lambda: api.create(f"/apis/{_GROUP}/{_VERSION}/namespaces/{namespace}/{_plural(kind)}", body))
        return {"templateRef": {**identity, "name": "stand-in"}}

    anything = template("StandInTemplate")
    spec = {
        "infrastructure": anything,
        "controlPlane": template("StandInPlaneTemplate") | {"machineInfrastructure": anything},
        "workers": {
            "machineDeployments": [{"class": "default-worker", "bootstrap": anything, "infrastructure": anything}]
        },
        "variables": CARENS_VARIABLES,
    }
    path, name = f"/apis/cluster.x-k8s.io/v1beta2/namespaces/{namespace}/clusterclasses", "nutanix-quick-start"
    api.create(
        path,
        {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "ClusterClass", "metadata": {"name": name}, "spec": spec},
    )
    wait_for("the ClusterClass", lambda: api.get(f"{path}/{name}").get("status", {}).get("observedGeneration"))


def _plural(kind: str) -> str:
    return f"{kind.lower()}s"
