import pytest

from gpufleet.gcp.catalog import gpu_models, machine_types
from tests.samples import bodies, checked, entry, gcp_cluster, problems, valid

ZONE = ["us-central1-a"]


def as_template(machine):
    return checked(gcpTemplates={"t": machine})[1], "gcpTemplates.t"


def as_pool(machine):
    region = machine.get("zones", ZONE)[0].rpartition("-")[0]
    cluster = gcp_cluster(region=region, pools={"gpu": None, "p": {"zones": ZONE, **machine}})
    return checked(gcpClusters={"c": cluster})[1], "gcpClusters.c.pools.p"


@pytest.mark.parametrize("place", [as_template, as_pool])
@pytest.mark.parametrize(
    ("machine", "path", "rule", "advice"),
    [
        (
            {"machineType": "e2-standard-4", "gpu": {"type": "v100"}},
            "machineType",
            "machine-takes-no-gpu",
            "n1-standard-4",
        ),
        ({"machineType": "n1-standard-8", "gpu": {"type": "l4"}}, "gpu.type", "gpu-machine-mismatch", "g2-standard-4"),
        (
            {"machineType": "a2-highgpu-2g", "gpu": {"type": "h100"}},
            "gpu.type",
            "gpu-machine-mismatch",
            "nvidia-tesla-a100",
        ),
        (
            {"machineType": "n1-standard-8", "gpu": {"type": "v100", "count": 3}},
            "gpu.count",
            "gpu-count",
            "1, 2, 4 or 8",
        ),
        ({"machineType": "g2-standard-8", "gpu": {"count": 4}}, "gpu.count", "gpu-count", "g2-standard-48"),
        ({"gpu": {"type": "h200", "count": 1}}, "gpu.count", "gpu-count", "use 8"),
        ({"gpu": {"type": "l4", "count": 0}}, "gpu.count", "gpu-count", "1 or more"),
        ({"machineType": "n1-highcpu-16", "gpu": {"type": "v100"}}, "machineType", "max-vcpus", "2, 4 or 8 GPUs"),
        ({"machineType": "custom-12-80128-ext", "gpu": {"type": "v100"}}, "machineType", "max-memory", "78 GiB"),
        ({"machineType": "custom-4-4000"}, "machineType", "custom-shape", "256"),
        ({"machineType": "custom-4-3584"}, "machineType", "custom-shape", "3686"),
        ({"machineType": "n1-custom-4-26880"}, "machineType", "custom-shape", "-ext"),
        ({"machineType": "g2-custom-6-24576"}, "machineType", "custom-shape", "4, 8, 12"),
        ({"machineType": "g2-custom-8-33024"}, "machineType", "custom-shape", "1024"),
        ({"machineType": "n2-standard-5"}, "machineType", "unknown-machine-type", "2, 4, 8"),
        ({"machineType": "g2-standrad-4"}, "machineType", "unknown-machine-type", "did you mean g2-standard-4"),
        ({"gpu": {"type": "nvidia-t4"}}, "gpu.type", "unknown-gpu", "did you mean"),
        ({"gpu": {"type": "v100-vws"}}, "gpu.type", "unknown-gpu", "did you mean"),
        ({"gpu": {"type": "P100"}}, "gpu.type", "gpu-retired", "use l4"),
        ({"gpu": {"type": "p100-vws"}}, "gpu.type", "gpu-retired", "2026-09-15"),
        ({"machineType": "n1-standard-4", "gpu": {"count": 1}}, "gpu.type", "required", "name the type"),
        ({"gpu": {"type": "l4"}, "bootDisk": {"type": "pd-standard"}}, "bootDisk.type", "disk-type", "pd-balanced"),
        ({"bootDisk": {"type": "pd-balance"}}, "bootDisk.type", "disk-type", "did you mean pd-balanced"),
        ({"bootDisk": {"sizeGib": 5}}, "bootDisk.sizeGib", "disk-size", "10 to"),
        ({"gpu": {"type": "gb200"}, "provisioning": "spot"}, "provisioning", "provisioning", "reservation-bound"),
        ({"gpu": {"type": "a100-80gb"}, "zones": ["us-west1-b"]}, "zones[0]", "zone", "us-central1-a"),
        ({"machineType": "a2-ultragpu-1g", "localSsds": 2}, "localSsds", "local-ssd", "375"),
        ({"gpu": {"type": "p4"}, "localSsds": 1}, "zones[0]", "local-ssd", "another zone"),
        ({"machineType": "e2-standard-4", "localSsds": 1}, "localSsds", "local-ssd", "use none"),
        ({"allow": ["zones"]}, "allow[0]", "allow", "did you mean zone"),
    ],
)
def test_a_mistake_gets_one_error_with_its_fix(place, machine, path, rule, advice):
    report, root = place({"zones": ZONE, **machine})
    assert problems(report) == {(f"{root}.{path}", rule)}
    assert advice in next(one.message for one in report.problems if one.severity == "error")


@pytest.mark.parametrize(
    ("machine", "rule", "reason"),
    [
        ({"gpu": {"type": "t4"}}, "gpu-deprecated", "2027-08-01"),
        ({"gpu": {"type": "l4"}, "zones": ["us-east1-d"]}, "zone", "not complete"),
        ({"gpu": {"type": "h100", "count": 2}}, "provisioning", "not sold on demand"),
        ({"gpu": {"type": "k80"}, "allow": ["gpu-retired", "vm-driver"]}, "gpu-retired", "shut down"),
        ({"gpu": {"type": "a100-80gb"}, "zones": ["us-west1-b"], "allow": ["zone"]}, "zone", "not sold"),
    ],
)
def test_inexact_facts_and_waived_rules_warn(machine, rule, reason):
    report, _ = as_template(machine)
    assert not report.failed
    assert [reason in one.message for one in report.problems if one.rule == rule] == [True]


def as_named(machine_type):
    """The GPUs of a machine type, from Google's naming and its tables of GPU machines, and not from our catalog."""
    series, size = machine_type.removesuffix("-metal").removesuffix("-nolssd").rsplit("-", 1)
    gpu = {
        "a2-highgpu": "tesla-a100",
        "a2-megagpu": "tesla-a100",
        "a2-ultragpu": "a100-80gb",
        "a3-edgegpu": "h100-80gb",
        "a3-highgpu": "h100-80gb",
        "a3-megagpu": "h100-mega-80gb",
        "a3-ultragpu": "h200-141gb",
        "a4-highgpu": "b200",
        "a4x-highgpu": "gb200",
        "a4x-maxgpu": "gb300",
        "g2-standard": "l4",
        "g4-standard": "rtx-pro-6000",
    }[series]
    by_vcpus = {"g2-standard": {"24": 2, "48": 4, "96": 8}, "g4-standard": {"96": 2, "192": 4, "384": 8}}
    count = by_vcpus[series].get(size, 1) if series in by_vcpus else int(size.removesuffix("g"))
    return {"type": f"nvidia-{gpu}", "count": count}


@pytest.mark.parametrize("name", [name for name in machine_types() if name.startswith(("a2", "a3", "a4", "g2", "g4"))])
def test_every_bundled_type_gets_its_gpu_a_disk_that_boots_and_terminate(name):
    inputs = entry(valid(gcpTemplates={"t": {"machineType": name}}), "gcpTemplates").rendered.inputs
    assert inputs["guest_accelerators"] == [as_named(name)]
    assert inputs["scheduling"]["on_host_maintenance"] == "TERMINATE"
    hyperdisk_only = name.startswith(("a3-ultra", "a4", "g4"))
    assert inputs["disks"][0]["disk_type"] == ("hyperdisk-balanced" if hyperdisk_only else "pd-balanced")


@pytest.mark.parametrize("model", [model for model in gpu_models().values() if not model.retired], ids=lambda m: m.name)
def test_every_derived_machine_type_is_valid_when_spelt_out(model):
    for count, machine_type in model.machines.items():
        gpu = {"type": model.short[0], "count": count}
        derived, spelt = (
            entry(valid(gcpTemplates={"t": machine}), "gcpTemplates").rendered.inputs
            for machine in ({"gpu": gpu}, {"gpu": gpu, "machineType": machine_type})
        )
        assert derived == spelt


def test_hardware_newer_than_the_catalog_can_be_described():
    pool = {
        "machineType": "a5-highgpu-8g",
        "gpu": None,
        "capacity": {"vcpus": 200, "memoryGib": 2000, "gpus": 8},
        "autoscaling": {"min": 0, "max": 1},
    }
    fleet = valid(gcpClusters={"c": gcp_cluster(pools={"gpu": pool})})
    assert bodies(fleet, "GCPMachineTemplate")[1]["spec"]["template"]["spec"]["onHostMaintenance"] == "Terminate"
    hints = bodies(fleet, "MachineDeployment")[0]["metadata"]["annotations"]
    assert hints["capacity.cluster-autoscaler.kubernetes.io/gpu-count"] == "8"
    assert hints["capacity.cluster-autoscaler.kubernetes.io/cpu"] == "200"
