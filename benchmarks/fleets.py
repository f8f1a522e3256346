"""Stacks of any size."""

from pathlib import Path

from gpufleet.values.yaml_writer import to_yaml
from sandbox.handle import CONTEXT

_GPUS = ("l4", "a100", "v100")


def write_fleet(path: Path, clusters: int, pools_each: int = 10) -> Path:
    pools = {
        f"pool-{number}": {
            "gpu": {"type": _GPUS[number % len(_GPUS)]},
            "autoscaling": {"min": 0, "max": 4},
        }
        for number in range(pools_each)
    }
    cluster = {
        "project": "acme-ml",
        "region": "us-central1",
        "kubernetesVersion": "v1.36.8",
        "machineDefaults": {"image": "capi-ubuntu-2404-v1-36-8", "zones": ["us-central1-a"]},
        "pools": pools,
    }
    entries = {f"cluster-{number}": cluster for number in range(clusters)}
    path.write_text(to_yaml({"config": {"kubernetes:context": CONTEXT, "gpufleet:gcpClusters": entries}}))
    return path
