"""Health checks, MPS, and the mistakes in a priority. A contract test holds priorities to the autoscaler's source."""

import pytest

from tests.samples import CLUSTERS, GCP, NUTANIX, bodies, cluster, edit, reported

HINT = "capacity.cluster-autoscaler.kubernetes.io/"
SCALED = {"autoscaling": {"min": 0, "max": 4}}
BACKOFF = "initial-node-group-backoff-duration"


def pool(**keys):
    return {"pools": {"gpu": keys}}


def with_fallback(section, **changes):
    fallback = SCALED | ({"zones": ["us-central1-a"]} if section == GCP else {})
    return {"pools": {"gpu": SCALED | {"priority": 1}, "other": fallback}, **changes}


def deployment(section, **changes):
    fleet = cluster(section, **changes)
    if section == NUTANIX:
        return bodies(fleet, "Cluster")[0]["spec"]["topology"]["workers"]["machineDeployments"][0]
    checks = [each["spec"] for each in bodies(fleet, "MachineHealthCheck") if "control-plane" not in str(each)]
    return bodies(fleet, "MachineDeployment")[0] | {"healthCheck": checks[0] if checks else None}


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (pool(priority=1), "pools.gpu.priority", "priority"),
        (pool(**SCALED, priority=-1), "pools.gpu.priority", "type"),
        (pool(**SCALED, priority=1) | {"addons": {"autoscaler": False}}, "pools.gpu.priority", "priority"),
        (pool(healthCheck={"startupSeconds": 10}), "pools.gpu.healthCheck.startupSeconds", "range"),
        (pool(healthCheck={"silentSeconds": "5m"}), "pools.gpu.healthCheck.silentSeconds", "type"),
        (pool(healthCheck={"maxUnhealthy": 0}), "pools.gpu.healthCheck.maxUnhealthy", "health-check"),
        (pool(healthCheck={"enabled": False, "maxUnhealthy": 1}), "pools.gpu.healthCheck.maxUnhealthy", "health-check"),
        (pool(sharing={"mps": 49}), "pools.gpu.sharing.mps", "sharing"),
        (pool(sharing={"mps": 2, "timeSlices": 2}), "pools.gpu.sharing.mps", "sharing"),
        (pool(sharing={"mps": 2}, gpu=None), "pools.gpu.sharing", "sharing"),
        (
            pool(sharing={"mps": 2}) | {"addons": {"gpuOperator": {"values": {"mig": {"strategy": "mixed"}}}}},
            "pools.gpu.sharing.mps",
            "sharing",
        ),
    ],
)
def test_mistakes(section, changes, path, rule):
    assert reported(section, changes) == {(path, rule)}


@pytest.mark.parametrize(
    "keys",
    [
        {"gpu": {"type": "v100"}, "sharing": {"mps": 17}},
        {"gpu": {"type": "a100"}, "sharing": {"mps": 2, "migProfile": "1g.5gb"}},
    ],
)
def test_mps_follows_the_card(keys):
    assert reported(GCP, pool(**keys)) == {("pools.gpu.sharing.mps", "sharing")}


def test_mps_needs_a_chart_that_has_it():
    older = {"addons": {"gpuOperator": {"version": "v23.9.2"}}}
    assert reported(GCP, older | pool(sharing={"mps": 2})) - reported(GCP, older) == {
        ("addons.gpuOperator.version", "chart-version")
    }


@pytest.mark.parametrize("section", CLUSTERS)
def test_a_pause_too_short_to_fall_back_is_refused(section):
    def pausing(time):
        return reported(section, with_fallback(section, addons={"autoscaler": {"extraArgs": {BACKOFF: time}}}))

    assert pausing("5m") == {(f"addons.autoscaler.extraArgs.{BACKOFF}", "priority")} and pausing("0h20m") == set()


@pytest.mark.parametrize(
    ("keys", "path", "rule"),
    [
        (SCALED | {"priority": 5}, "priority", "priority"),
        ({"provisioning": "spot", "healthCheck": False}, "healthCheck", "health-check"),
        ({"healthCheck": {"startupSeconds": 60}}, "healthCheck.startupSeconds", "health-check"),
    ],
)
def test_warnings(keys, path, rule):
    assert reported(GCP, pool(**keys), "warning") == {(f"pools.gpu.{path}", rule)}


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize("written", [True, "yes", {}, {"enabled": True}])
def test_any_pool_can_have_a_health_check(section, written):
    check = deployment(section, **pool(gpu=None, replicas=10, healthCheck=written))["healthCheck"]
    assert check["remediation"]["triggerIf"] == {"unhealthyLessThanOrEqualTo": 4}


def test_a_health_check_can_be_turned_off():
    assert deployment(GCP, **pool(provisioning="spot", healthCheck=False))["healthCheck"] is None
    assert deployment(NUTANIX, **pool(healthCheck=False))["healthCheck"] == {"enabled": False}


@pytest.mark.parametrize("section", CLUSTERS)
def test_the_autoscaler_is_told_of_each_mps_client(section):
    changes = pool(**SCALED, gpu={"count": 2}, sharing={"mps": 4})
    assert deployment(section, **changes)["metadata"]["annotations"][f"{HINT}gpu-count"] == "8"
    assert "gpu-offer" not in {rule for _, rule in reported(section, changes, "warning")}


@pytest.mark.parametrize("section", CLUSTERS)
def test_what_each_edit_does(section):
    assert edit(section, pool(sharing={"mps": 2}), pool(sharing={"mps": 4}))[0]["gpu"] == ["roll"]
    assert edit(section, {}, pool(healthCheck={"silentSeconds": 900}))[0] == {"gpu": []}
    plain = with_fallback(section)
    plain["pools"]["gpu"] = SCALED
    actions, _ = edit(section, plain, with_fallback(section))
    assert actions and not any(actions.values())


def test_a_provision_time_that_is_overridden_or_too_short_for_a_driver_draws_a_warning():
    changes = with_fallback(GCP, addons={"autoscaler": {"extraArgs": {"max-node-provision-time": "45m"}}})
    changes["pools"]["gpu"]["healthCheck"] = {"startupSeconds": 400}
    assert reported(GCP, changes, "warning") == {
        ("addons.autoscaler.extraArgs.max-node-provision-time", "priority"),
        ("pools.gpu.healthCheck.startupSeconds", "priority"),
    }
