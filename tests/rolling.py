"""A digest of everything that replaces a machine when it changes, for each stack of `tests/released`.

`python -m tests.rolling` records today's. docs/contributing.md says what else such a change needs.
"""

from gpufleet.values.trees import digest, list_at, merged, value_at
from tests.recorder import short_name
from tests.releases import RELEASED, STACKS, declared, name_of, write_rows

SNAPSHOT = RELEASED / "rolling.json"
_MACHINE = ("version", "failureDomain", "infrastructureRef", "bootstrap")
_POOL_OF_A_TOPOLOGY = ("name", "class", "failureDomain", "variables")
_IN_PLACE_UNDER_CAREN = {"addons": None, "dns": None, "controlPlane": {"autoRenewCertificates": None}}


def rolling_fields(resources):
    """By the name of each resource that has any, the inputs that decide whether its machines are replaced."""
    found = {short_name(urn): _rolling(urn.split("::")[2], each["inputs"]) for urn, each in resources.items()}
    return {name: fields for name, fields in found.items() if fields}


def digests(stack):
    return {name: digest(fields) for name, fields in rolling_fields(declared(stack)).items()}


def _rolling(token, inputs):
    kind = token.rpartition(":")[2]
    if kind == "MachineDeployment":
        return [value_at(inputs, f"spec.template.spec.{key}") for key in _MACHINE]
    if kind == "KubeadmControlPlane":
        paths = ("version", "machineTemplate.spec.infrastructureRef", "kubeadmConfigSpec")
        return [value_at(inputs, f"spec.{path}") for path in paths]
    if kind == "Cluster" and (topology := value_at(inputs, "spec.topology")):
        pools = list_at(topology, "workers.machineDeployments")
        return {
            "version": topology["version"],
            "class": topology["classRef"],
            "variables": [merged(each["value"], _IN_PLACE_UNDER_CAREN) for each in topology["variables"]],
            "pools": [[pool.get(key) for key in _POOL_OF_A_TOPOLOGY] for pool in pools],
        }
    if kind.endswith(("InstanceTemplate", "InstanceGroupManager", "VirtualMachineV2")):
        return inputs
    return inputs["name"] if kind.endswith("Image") and "name" in inputs else None


if __name__ == "__main__":
    rows = {f"{name_of(stack)} {name}": each for stack in STACKS for name, each in digests(stack).items()}
    write_rows(SNAPSHOT, rows)
