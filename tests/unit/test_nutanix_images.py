import base64
import json
import pickle

import pytest

from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.resource import ImageBuilder
from tests import mocks
from tests.samples import (
    NUTANIX_MACHINE,
    NUTANIX_VM,
    PRISM,
    checked,
    config,
    entry,
    nutanix_cluster,
    problems,
    valid,
    varied,
)

SHA256 = "ab" * 32
IMPORTED = {"prism": PRISM, "kubernetesVersion": "1.36.8", "url": "https://images.invalid/a.qcow2", "checksum": SHA256}
BUILT = {
    "prism": PRISM,
    "kubernetesVersion": "1.36.8",
    "liveChecks": False,
    **NUTANIX_MACHINE,
    "build": {"steps": [{"run": "true"}]},
}


def name_of(image):
    return entry(valid(nutanixImages={"node": image}), "nutanixImages").plan.name


def test_the_name_carries_the_version_and_follows_only_what_goes_into_the_image(tmp_path):
    assert name_of(BUILT).startswith("node-kube-v1.36.8-")
    assert name_of(
        varied(BUILT, {"memoryGib": 64, "prism": {"url": "other.invalid"}, "bootType": "legacy"})
    ) == name_of(BUILT)
    assert name_of(varied(BUILT, {"image": "other"})) != name_of(BUILT)

    def with_script(name, content):
        (tmp_path / name).write_bytes(content)
        return name_of(varied(BUILT, {"build": {"steps": [{"script": str(tmp_path / name)}]}}))

    assert with_script("a.sh", b"true\n") == with_script("b.sh", b"true\r\n") != with_script("a.sh", b"false\n")


@pytest.mark.parametrize(
    ("image", "path", "rule"),
    [
        (varied(IMPORTED, {"checksum": None}), "checksum", "checksum"),
        (varied(IMPORTED, {"checksum": f"{SHA256}  a.qcow2"}), "checksum", "checksum"),
        (varied(IMPORTED, {"memoryGib": 8}), "memoryGib", "image"),
        (varied(BUILT, {"image": None}), "url", "required"),
        (varied(BUILT, {"image": None, "imageRef": "node"}), "imageRef", "reference"),
        (varied(BUILT, {"build": {"steps": [{"script": "missing.sh"}]}}), "build.steps[0].script", "file"),
        (varied(BUILT, {"build": {"steps": [{"run": "a", "nvidiaDriver": 580}]}}), "build.steps[0]", "build-step"),
        (
            varied(BUILT, {"gpu": {"name": "Tesla V100"}, "build": {"steps": [{"nvidiaDriver": 595}]}}),
            "build.steps[0].nvidiaDriver",
            "driver",
        ),
    ],
)
def test_mistakes(image, path, rule):
    assert problems(checked(nutanixImages={"node": image})[1]) == {(f"nutanixImages.node.{path}", rule)}


@pytest.mark.parametrize("image", [IMPORTED, BUILT])
def test_a_pool_uses_an_image_by_uuid_and_old_images_are_kept(image):
    cluster = nutanix_cluster(pools={"gpu": {"imageRef": "node"}})
    result = mocks.run_stack(config(nutanixImages={"node": image}, nutanixClusters={"edge": cluster}))
    (pool,) = result.one("Cluster").inputs["spec"]["topology"]["workers"]["machineDeployments"]
    assert pool["variables"]["overrides"][0]["value"]["nutanix"]["machineDetails"]["image"] == {
        "type": "uuid",
        "uuid": mocks.IMAGE_UUID,
    }
    assert result.one("BuiltImage").urn in result.needs(result.one("Cluster"))
    assert result.one("BuiltImage").request.retainOnDelete
    assert "canary" not in mocks.in_clear([each.inputs for each in result.resources])


def test_an_import_sends_its_checksum():
    image = mocks.run_stack(config(nutanixImages={"node": IMPORTED})).one("BuiltImage")
    assert json.loads(mocks.revealed(image.inputs["job"]))["checksum"] == SHA256


def test_a_version_bump_names_the_pool_whose_image_was_forgotten():
    images = {
        "old": varied(IMPORTED, {"kubernetesVersion": "1.35.0"}),
        "new": varied(BUILT, {"image": None, "imageRef": "old"}),
    }
    cluster = nutanix_cluster(pools={"gpu": {"imageRef": "old"}, "cpu": {"imageRef": "new"}})
    report = checked(nutanixImages=images, nutanixClusters={"edge": cluster})[1]
    assert problems(report) == {("nutanixClusters.edge.pools.gpu.imageRef", "image-version")}


def test_the_provider_in_a_released_state_still_loads():
    stored = "gASVNwAAAAAAAACMH2dwdWZsZWV0Lm51dGFuaXguaW1hZ2UucmVzb3VyY2WUjAxJbWFnZUJ1aWxkZXKUk5QpgZQu"
    assert isinstance(pickle.loads(base64.b64decode(stored)), ImageBuilder)


def test_a_job_reaches_the_worker_whole():
    image = varied(BUILT, {"gpu": {"name": "Ampere 40"}, "build": {"keepSourceImage": False, "userData": "#!/bin/sh"}})
    job = entry(valid(nutanixImages={"node": image}), "nutanixImages").rendered
    sent = json.dumps(job.to_json("builder"))
    received, builder = BuildJob.from_json(json.loads(sent))
    assert json.dumps(received.to_json(builder)) == sent
    assert received.build.machine.gpu == job.build.machine.gpu


def with_driver(**step):
    return varied(BUILT, {"build": {"steps": [{"nvidiaDriver": 580, **step}]}})


@pytest.mark.parametrize(
    ("gpu", "modules", "runs"),
    [
        ({"name": "Tesla V100"}, None, False),
        ({"name": "Tesla V100S"}, "open", False),
        ({"deviceId": 0x1B38}, "open", False),
        ({"name": "Tesla V100"}, "proprietary", True),
        ({"name": "Ampere 40"}, "open", True),
        ({"name": "Ampere 40"}, "proprietary", True),
        ({"name": "NVIDIA B200"}, "proprietary", False),
    ],
)
def test_the_kind_of_module_is_held_to_every_card_that_uses_the_image(gpu, modules, runs):
    images = {"base": with_driver(**({"kernelModules": modules} if modules else {}))}
    images["node"] = varied(BUILT, {"image": None, "imageRef": "base"})
    pool = {"imageRef": "node", "gpu": {"name": None} | gpu}
    cluster = nutanix_cluster(driver={"source": "image"}, pools={"gpu": pool})
    vm = varied(NUTANIX_VM, {"image": None, "imageRef": "base", "gpu": gpu})
    report = checked(nutanixImages=images, nutanixClusters={"edge": cluster}, nutanixVms={"desk": vm})[1]
    faults = {("nutanixClusters.edge.pools.gpu.imageRef", "kernel-modules"), ("nutanixVms.desk.imageRef", "vm-driver")}
    assert problems(report) == (set() if runs else faults)


@pytest.mark.parametrize(
    ("changes", "severity"),
    [({}, "error"), ({"allow": ["vm-driver"]}, "warning")],
)
def test_a_driver_that_cannot_run_is_a_doubt_since_a_later_step_may_replace_it(changes, severity):
    vgpu = {"image": None, "imageRef": "base", "gpu": {"name": "NVIDIA A40-4Q", "mode": "vgpu"}}
    vm = varied(NUTANIX_VM, vgpu | changes)
    report = checked(nutanixImages={"base": with_driver()}, nutanixVms={"desk": vm})[1]
    assert ("nutanixVms.desk.imageRef", "vm-driver") in problems(report, severity)


def test_stating_the_default_kind_of_module_builds_nothing():
    assert name_of(with_driver()) == name_of(with_driver(kernelModules="open"))
    assert name_of(with_driver()) != name_of(with_driver(kernelModules="proprietary"))


@pytest.mark.parametrize(("size", "paths"), [(99, ["nutanixClusters.edge.pools.gpu.bootDisk.sizeGib"]), (100, [])])
def test_a_node_cannot_have_a_smaller_disk_than_its_image_was_built_on(size, paths):
    images = {"node": varied(BUILT, {"bootDisk": {"sizeGib": 100}})}
    cluster = nutanix_cluster(pools={"gpu": {"imageRef": "node", "bootDisk": {"sizeGib": size}}})
    report = checked(nutanixImages=images, nutanixClusters={"edge": cluster})[1]
    assert problems(report) == {(path, "machine-size") for path in paths}
