"""Each key has its effect in every place that takes it. A key that is accepted and does nothing fails here.

So does one that changes what is declared, and that `diff` does not show.
"""

import copy
import json
import re
from types import SimpleNamespace

import pytest

from gpufleet.fleet.args import SETTINGS
from gpufleet.fleet.schema import stack_schema
from tests import samples
from tests.key_effects import EFFECTS, SHA256, A
from tests.recorder import record
from tests.samples import NUTANIX_MACHINE, PRISM, changes_between, checked, config, refusals_between, varied

ON_PRISM = {"prism": PRISM, **NUTANIX_MACHINE, "gpu": {"name": "Ampere 40"}, "liveChecks": False}
# An adopted pool would take CAPG's default disk, which a G2 cannot boot from.
ON_A_G2 = {"gpu": {"type": "l4"}, "zones": [A], "bootDisk": {"type": "pd-balanced"}}
ENTRIES = {
    "gcpAccess": {"project": "acme-ml"},
    "gcpTemplates": {"gpu": {"type": "l4"}},
    "gcpGroups": {"template": "theirs", "zones": [A]},
    "gcpClusters": samples.gcp_cluster(pools={"gpu": None}, machineDefaults=ON_A_G2) | {"pools": {"gpu": {}}},
    "nutanixImages": {**ON_PRISM, "build": {}},
    "nutanixClusters": samples.nutanix_cluster(machineDefaults={"gpu": {"name": "Ampere 40"}}) | {"pools": {"gpu": {}}},
    "nutanixVms": {**ON_PRISM, "allow": ["unverified-tls"]},
}
OTHERS = {
    "gcpAccess": {"other": ENTRIES["gcpAccess"]},
    "gcpTemplates": {"other": ENTRIES["gcpTemplates"] | {"extraDisks": [{"sizeGib": 10}]}},
    "nutanixImages": {
        "other": {
            "prism": PRISM,
            "kubernetesVersion": "v1.36.8",
            "url": "nfs://a/ubuntu-2404",
            "checksum": SHA256,
        }
    },
}
# The keys that hold records by name. Each is tried on one named gpu.
BY_NAME = ("pools", "failureDomains", "charts")
CREDENTIALS = {
    "prism": {"username": "admin", "password": "password"},
    "addons": {"username": "addons", "password": "password"},
    "other": {
        "username": "a",
        "password": "canary-password",
        "token": "canary-token",
        "serviceAccountKey": '{"type": "canary-key"}',
    },
}


def every_key():
    """Such as `("gcpClusters", "pools", "gpu", "count")`, with no names of entries or pools in it."""
    schema = stack_schema()

    def below(shape, path):
        inner = shape.get("items") or shape.get("additionalProperties") or shape
        if "$ref" not in inner:
            yield path
            return
        for key, child in schema["definitions"][inner["$ref"].rpartition("/")[2]]["properties"].items():
            yield from below(child, (*path, key))

    sections = schema["properties"]["config"]["properties"]
    return [path for key in ENTRIES for path in below(sections[f"gpufleet:{key}"], (key,))]


def effect_of(section, path):
    """The effect's name, and how many steps of the path lead to where its `given` goes."""
    cloud = re.match("[a-z]+", section)[0]
    for depth in range(len(path)):
        for scope in f"{section}.", f"{cloud}.", "":
            if (name := scope + ".".join(path[depth:])) in EFFECTS:
                return name, depth
    pytest.fail("this key needs an effect in tests/key_effects.py")


def inside(entry, path):
    for key in path:
        entry = entry.setdefault(key, {})
        entry = entry["gpu"] if key in BY_NAME else entry[0] if isinstance(entry, list) else entry
    return entry


def observed(section, entry):
    """The fleet, and what is reported and declared."""
    others = OTHERS if any(key in str(entry) for key in ("accessRef", "templateRef", "imageRef")) else {}
    sections = {**others, section: {**others.get(section, {}), "x": entry}, "credentials": CREDENTIALS}
    fleet, report = checked(**sections)
    seen = {"problems": list(map(str, report.problems))}

    def placement(lookup, element, subnets, image, gpu, project, categories):
        seen["asked_prism"] = {**lookup._prism._endpoint.fields, "gpu": gpu and vars(gpu)}
        ids = {"element": element, "subnets": subnets, "image": image, "project": project}
        return SimpleNamespace(**ids, gpus=[], categories=list(categories.values()))

    if not report.failed:
        seen["asks_cloud"] = any(each.asks_cloud for each in fleet.entries if each.name == "x")
        # These act only on what is live. The tests of upgrades, readiness, teardown and orders hold what they do.
        seen["on_destroy"] = [each.settings.volumes_on_destroy for each in fleet.clusters]
        seen["batch"] = [each.plan.batch for each in fleet.entries if each.section.key == "gcpGroups"]
        seen["waits"] = all(each.settings.wait for each in fleet.clusters)
        seen["renew"] = [each.renew for entry in fleet.entries for each in entry.machine_sets() if each.renew]
        seen["declared"] = record(
            config(**sections), ".", ["gpufleet.fleet.check.Fleet.check_live"], placement=placement
        )
    return fleet, seen


def as_text(seen):
    """One text, with no quotes in it."""
    return re.sub(
        r'\\*"( ?): ?|\\*"',
        lambda found: ":" * (found[1] is not None),
        json.dumps(seen, sort_keys=True, separators=(",", ":")),
    )


def test_every_section_has_an_entry_here_and_every_effect_a_key():
    assert {f"gpufleet:{key}" for key in ENTRIES} == {
        key for key in stack_schema()["properties"]["config"]["properties"] if key.startswith("gpufleet:")
    } - {f"gpufleet:{key}" for key in ("credentials", "include", *SETTINGS)}
    assert {effect_of(section, path)[0] for section, *path in every_key()} == EFFECTS.keys()


@pytest.mark.parametrize("key", every_key(), ids=".".join)
def test_the_key_has_its_effect(key):
    section, *path = key
    name, depth = effect_of(section, path)
    effect = EFFECTS[name]
    given = effect.given
    for step in reversed(path[:depth]):
        given = {step: {"gpu": given} if step in BY_NAME else given}
    without = varied(varied(ENTRIES[section], effect.entry), given)
    if not effect.has_gpu:
        without.get("machineDefaults", without).pop("gpu", None)
    inside(with_it := copy.deepcopy(without), path[:-1])[path[-1]] = effect.value
    (old, before), (new, after) = observed(section, without), observed(section, with_it)
    assert re.search(effect.shows, as_text(after), re.DOTALL), as_text(after)[:1500]
    assert not re.search(effect.shows, as_text(before), re.DOTALL)
    if "declared" in before and "declared" in after and before["declared"] != after["declared"]:
        assert changes_between(old, new) or refusals_between(old, new), "`diff` is silent about this edit"
