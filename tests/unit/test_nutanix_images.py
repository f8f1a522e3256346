import base64
import pickle

import pytest

from gpufleet.nutanix.image.resource import ImageBuilder
from tests import mocks
from tests.samples import NUTANIX_MACHINE, PRISM, checked, config, nutanix_cluster, problems, valid, varied

SHA256 = "ab" * 32
IMPORTED = {"prism": PRISM, "kubernetesVersion": "1.34.3", "url": "https://images.invalid/a.qcow2", "checksum": SHA256}
BUILT = {
    "prism": PRISM,
    "kubernetesVersion": "1.34.3",
    "liveChecks": False,
    **NUTANIX_MACHINE,
    "build": {"steps": [{"run": "true"}]},
}


def name_of(image):
    return valid(nutanixImages={"node": image}).prepared("nutanixImages")[0].name


def test_the_name_carries_the_version_and_follows_only_what_goes_into_the_image(tmp_path):
    assert name_of(BUILT).startswith("node-kube-v1.34.3-")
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


@pytest.mark.parametrize(("image", "kind"), [(IMPORTED, "Image"), (BUILT, "BuiltImage")])
def test_a_pool_uses_an_image_by_uuid_and_old_images_are_kept(image, kind):
    cluster = nutanix_cluster(pools={"gpu": {"imageRef": "node"}})
    result = mocks.run_stack(config(nutanixImages={"node": image}, nutanixClusters={"edge": cluster}))
    (pool,) = result.one("Cluster").inputs["spec"]["topology"]["workers"]["machineDeployments"]
    assert pool["variables"]["overrides"][0]["value"]["nutanix"]["machineDetails"]["image"] == {
        "type": "uuid",
        "uuid": mocks.IMAGE_UUID,
    }
    assert result.one(kind).urn in result.needs(result.one("Cluster"))
    assert result.one(kind).request.retainOnDelete
    assert "canary" not in mocks.in_clear([each.inputs for each in result.resources])


def test_an_import_sends_its_checksum_and_is_never_updated_in_place():
    image = mocks.run_stack(config(nutanixImages={"node": IMPORTED})).one("Image")
    assert image.inputs["checksum"] == {"checksum_algorithm": "SHA_256", "checksum_value": SHA256}
    assert "name" in image.request.replaceOnChanges


def test_a_version_bump_names_the_pool_whose_image_was_forgotten():
    images = {
        "old": varied(IMPORTED, {"kubernetesVersion": "1.33.0"}),
        "new": varied(BUILT, {"image": None, "imageRef": "old"}),
    }
    cluster = nutanix_cluster(pools={"gpu": {"imageRef": "old"}, "cpu": {"imageRef": "new"}})
    report = checked(nutanixImages=images, nutanixClusters={"edge": cluster})[1]
    assert problems(report) == {("nutanixClusters.edge.pools.gpu.imageRef", "image-version")}


def test_the_provider_in_a_released_state_still_loads():
    stored = "gASVNwAAAAAAAACMH2dwdWZsZWV0Lm51dGFuaXguaW1hZ2UucmVzb3VyY2WUjAxJbWFnZUJ1aWxkZXKUk5QpgZQu"
    assert isinstance(pickle.loads(base64.b64decode(stored)), ImageBuilder)
