"""The autoscaler cannot run here, so what we give it is held to what `scripts/program_facts.py` read in its source."""

import json
import re

import pytest
import yaml

from gpufleet.capi.flags import program_facts, seconds_in
from gpufleet.pins import pins
from scripts.program_facts import PRIORITY
from tests.samples import GCP, NUTANIX, bodies, cluster

FACTS = json.loads(PRIORITY.read_text())
SCALED = {"autoscaling": {"min": 0, "max": 6}}
ZONES = [f"us-central1-{letter}" for letter in "abc"]
GCP_POOLS = {
    "gpu": SCALED | {"zones": ZONES, "provisioning": "spot", "priority": 10},
    "gpu-a": SCALED | {"zones": ZONES[:1], "healthCheck": True},
    "fixed": {"zones": ZONES[:1]},
}


def as_the_autoscaler_sees(tag, section=GCP, pools=GCP_POOLS):
    """The fleet, the flags, and a function from a MachineDeployment's name to the priorities that it matches."""
    facts, version = FACTS[tag], f"{tag.rpartition('.')[0]}.0"
    machine = {"image": f"ubuntu-2404-{version.replace('.', '-') if section == GCP else version}"}
    fleet = cluster(section, kubernetesVersion=version, machineDefaults=machine, namespace="ml", pools=pools)
    (container,) = bodies(fleet, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(tag)
    flags = dict(each.removeprefix("--").partition("=")[::2] for each in container["command"][1:])
    delivered = (
        each
        for body in bodies(fleet, "ConfigMap")
        for each in yaml.safe_load_all(body["data"].get("manifest.yaml", ""))
    )
    wanted = {"name": facts["config_map"], "namespace": flags.get("namespace", facts["namespace"])}
    (config,) = (yaml.safe_load(each["data"][facts["key"]]) for each in delivered if each["metadata"] == wanted)
    assert facts["shape"] == "map[int][]string" and all(type(key) is int for key in config)

    def priorities_of(name):
        parts = {"Kind": "MachineDeployment", "Namespace": "ml", "Name": name}
        group = "/".join(parts[each] for each in facts["group_id"])
        return [priority for priority, patterns in config.items() if any(re.search(each, group) for each in patterns)]

    return fleet, flags, priorities_of


def test_the_facts_are_of_the_pinned_releases():
    assert set(pins().autoscaler_tags.values()) - set(FACTS) == {"v1.37.0"}, "only that release's source is unread"


@pytest.mark.parametrize("tag", FACTS)
def test_every_group_has_exactly_its_own_priority(tag):
    _, flags, priorities_of = as_the_autoscaler_sees(tag)
    assert flags.keys() <= program_facts()[f"cluster-autoscaler {tag.rpartition('.')[0]}"].keys()
    assert flags["expander"].split(",")[0] == FACTS[tag]["expander"]
    assert [priorities_of(name) for name in ("c-gpu-a", "c-gpu-c", "c-gpu-a-a", "xc-gpu-a")] == [[10], [10], [0], []]


def test_a_topologys_random_names_match_too():
    pools = {"gpu": SCALED | {"priority": 2}, "gpu-large": SCALED}
    _, _, priorities_of = as_the_autoscaler_sees("v1.36.1", NUTANIX, pools)
    assert [priorities_of(name) for name in ("c-gpu-x7k2p", "c-gpu-large-x7k2p")] == [[2], [0]]


@pytest.mark.parametrize("tag", FACTS)
def test_with_every_spot_zone_out_of_stock_it_falls_back_before_it_tries_one_again(tag):
    fleet, flags, priorities_of = as_the_autoscaler_sees(tag)
    startup = {
        each["metadata"]["name"]: each["spec"]["checks"]["nodeStartupTimeoutSeconds"]
        for each in bodies(fleet, "MachineHealthCheck")
    }
    provision = {
        each["metadata"]["name"]: seconds_in(each["metadata"]["annotations"][FACTS[tag]["provision_time"]])
        for each in bodies(fleet, "MachineDeployment")
        if "replicas" not in each["spec"]
    }
    assert all(provision[name] < startup[name] for name in provision)
    pauses = (
        "initial-node-group-backoff-duration",
        "max-node-group-backoff-duration",
        "node-group-backoff-reset-timeout",
    )
    now, paused_until, tried = 0, dict.fromkeys(provision, 0), []
    while len(tried) < len(provision):
        tried.append(group := max((name for name in provision if paused_until[name] <= now), key=priorities_of))
        now += provision[group]
        paused_until[group] = now + min(seconds_in(flags[name]) for name in pauses)
    assert tried == ["c-gpu-a", "c-gpu-b", "c-gpu-c", "c-gpu-a-a"]
