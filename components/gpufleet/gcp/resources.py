"""Creates pulumi-gcp's Compute resources. The SDK takes over a second to import, so it loads on first use."""

import importlib
import inspect
from typing import Any

import pulumi

from gpufleet.inputs.errors import settle
from gpufleet.inputs.problems import At, Report
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import closest


def compute_resource(kind: str, name: str, inputs: Json, opts: pulumi.ResourceOptions, at: At) -> Any:
    compute = importlib.import_module("pulumi_gcp.compute")
    known = inspect.signature(getattr(compute, f"{kind}Args")).parameters
    # Only the SDK knows the provider's inputs, so overrides cannot be checked sooner.
    report = Report(python=at.report.python)
    for key in sorted(inputs.keys() - known.keys()):
        match = closest(key, known)
        fix = f"did you mean {match}?" if match else "see the provider's documentation"
        At(report, at.path).overrides[key].error("overrides", f"{kind} has no such input; {fix}")
    settle(report)
    return getattr(compute, kind)(name, opts=opts, **inputs)
