"""Model-labelled Compute Engine requests, each taken from Google's documentation, a real config or a real error."""

import json

from gpufleet.values.trees import pruned
from tests.samples import checked, reference_data

# Where Google's own sources disagree, a warning is the right answer.
INEXACT_RULES = ("zone", "provisioning")


def verdict(case):
    template = {
        "machineType": case["machine_type"],
        "gpu": {"type": case["gpu_type"], "count": case["gpu_count"]},
        "zones": [case["zone"]] if case["zone"] else None,
        "provisioning": case["provisioning"],
        "reservation": "ours" if case["provisioning"] == "reservation-bound" else None,
        "bootDisk": {"type": case["disk_type"]},
    }
    report = checked(gcpTemplates={"t": pruned(template)})[1]
    if case["valid"]:
        return not report.failed
    return any(
        one.rule == case["rule"] and (one.severity == "error" or one.rule in INEXACT_RULES) for one in report.problems
    )


def test_every_request_is_judged_as_labelled():
    cases = [json.loads(line) for line in (reference_data("gcp-gpus") / "cases.jsonl").read_text().splitlines()]
    # There is no way to ask for live migration.
    askable = [case for case in cases if case["on_host_maintenance"] != "MIGRATE"]
    assert len(askable) >= 83
    assert [case["id"] for case in askable if not verdict(case)] == []
