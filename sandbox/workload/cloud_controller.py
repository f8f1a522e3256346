"""What Google's cloud controller does for a new Node: until then, nothing ties the Node to its Machine."""

from sandbox.apiserver import Api
from sandbox.compute.project import Document
from sandbox.workload.kubelet import NODES, UNINITIALIZED
from sandbox.workload.machine import Machine

FLAG = "--cloud-provider=gce"


def initialise_node(api: Api, node: Document, machine: Machine) -> None:
    taints = node["spec"].get("taints", [])
    others = [taint for taint in taints if taint["key"] != UNINITIALIZED["key"]]
    if others == taints:
        return
    labels = {
        "node.kubernetes.io/instance-type": machine.machine_type,
        "topology.kubernetes.io/region": machine.zone.rpartition("-")[0],
        "topology.kubernetes.io/zone": machine.zone,
    }
    # Others edit the taints too, so this must fail if the Node has changed.
    metadata = {"labels": labels, "resourceVersion": node["metadata"]["resourceVersion"]}
    spec = {"providerID": machine.provider_id, "taints": others}
    api.patch(f"{NODES}/{machine.name}", {"metadata": metadata, "spec": spec})
