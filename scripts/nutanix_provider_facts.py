"""Reads what terraform-provider-nutanix does with each edit of a VM from its source, for the contract tests."""

import json
import re
import subprocess
from pathlib import Path

import typer

FACTS = Path(__file__).parent.parent / "tests/snapshots/nutanix-vm-edits.json"
_FOLDER = "nutanix/services/vmmv2"


def record(clone: Path, tag: str = "v2.4.2") -> None:
    """CLONE is a git clone of the provider. The tag is the one that pulumi-nutanix wraps."""

    def read(name: str) -> str:
        return subprocess.check_output(["git", "-C", clone, "show", f"{tag}:{_FOLDER}/{name}.go"], text=True)

    source = read("resource_nutanix_virtual_machine_v2") + read("helper")
    functions = dict(re.findall(r"^func (\w+)(.*?)^}", source, re.M | re.S))
    update = functions["ResourceNutanixVirtualMachineV2Update"]
    forcing = [name for name, body in functions.items() if "ForceNew: true" in body]
    blocks = re.findall(r'^\tif d\.HasChange\("(\w+)"\) {(.*?)^\t}', update, re.M | re.S)
    facts = {
        "source": f"terraform-provider-nutanix {tag}, {_FOLDER}",
        "sends": sorted({name for name, _ in blocks}),
        "replaces_for": sorted(re.findall(rf'"(\w+)": +{name}\(\)', source)[0] for name in forcing),
        "powers_off_for": _inputs_in(functions["checkForHotPlugChanges"]),
        "powers_off_to_shrink": _inputs_in(functions["checkMemoryAndSocketsDecreased"]),
        "drops_changed_items_of": sorted(name for name, body in blocks if ", _ := diffConfig(" in body),
        "drops_a_disks_source": "StripDataSource" in functions["ApplyDiskUpdates"],
    }
    FACTS.write_text(json.dumps(facts, indent=2) + "\n")


def _inputs_in(function: str) -> list[str]:
    return sorted(re.findall(r'd\.(?:Has|Get)Change\("(\w+)"\)', function))


if __name__ == "__main__":
    typer.run(record)
