"""What `diff` says of an edit, held to what `render` gives, and the rules that a preview shares with it."""

import copy
import json
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpufleet.capi.addons import values_of
from gpufleet.capi.diff.declared import baseline_of
from gpufleet.capi.diff.edits import check_edit
from gpufleet.capi.diff.holds import keep_held
from gpufleet.checks.names import Version
from gpufleet.checks.report import Report
from gpufleet.config.stack_config import StackConfig
from gpufleet.fleet.check import check_fleet
from gpufleet.machines.differences import differences
from gpufleet.values.trees import value_at
from tests import mocks
from tests.samples import (
    IMAGE,
    NUTANIX_VM,
    changes_between,
    checked,
    config,
    gcp_cluster,
    nutanix_cluster,
    problems,
    refusals_between,
    valid,
    varied,
)
from tests.strategies import GCP_CLUSTERS, NUTANIX_CLUSTERS, either
from tests.unit.test_final_objects import FLAGS, merge, operation

A, B = "us-central1-a", "us-central1-b"
HINT = "capacity.cluster-autoscaler.kubernetes.io/"
NEXT_MINOR = {"kubernetesVersion": "v1.37.0", "machineDefaults": {"image": "ubuntu-2404-v1-37-0"}}
PATCHES = {
    "gcpClusters": [
        merge("MachineDeployment", "spec.rollout.after", "2030-01-01T00:00:00Z"),
        merge("MachineDeployment", "spec.template.spec.infrastructureRef.name", "theirs"),
        merge("MachineDeployment", "spec.template.spec.minReadySeconds", 5),
        merge("MachineDeployment", "spec.template.spec.version", "v1.36.1"),
        merge("GCPMachineTemplate", "spec.template.metadata.labels.a", "b"),
        merge("GCPMachineTemplate", "metadata.labels.a", "b"),
        merge("KubeadmControlPlane", "spec.kubeadmConfigSpec.files", [{"path": "/a"}]),
        merge("KubeadmControlPlane", "spec.machineNaming.template", "x"),
        merge("GCPCluster", "spec.additionalLabels.a", "b"),
        merge("HelmChartProxy", "spec.options.wait", True),
        merge("ClusterResourceSet", "spec.strategy", "ApplyOnce"),
        operation("KubeadmConfigTemplate", "add", f"{FLAGS}/-", value={"name": "v", "value": "2"}),
    ],
    "nutanixClusters": [
        merge("MachineDeployment", "spec.failureDomain", "other"),
        merge("MachineDeployment", "spec.minReadySeconds", 5),
        merge("NutanixWorkerNodeConfig", "spec.nodeRegistration.ignorePreflightErrors", ["all"]),
        merge("NutanixClusterConfig", "spec.addons.registry.provider", "x"),
        merge("NutanixClusterConfig", "spec.nutanix.controlPlaneEndpoint.virtualIP.configuration.port", 1),
        merge("NutanixClusterConfig", "spec.encryptionAtRest.providers", [{"secretbox": {}}]),
        merge("Cluster", "spec.paused", True),
        operation("Cluster", "add", "/spec/topology/variables/-", value={"name": "extra", "value": 1}),
    ],
}


def fleet_of(section, entry):
    entry = varied(entry, {"machineDefaults": {"allow": ["patch", "endpoint-access"]}})
    fleet, report = checked(**{section: {"c": entry}})
    assume(not report.failed)
    return fleet


@st.composite
def edits(draw):
    """A cluster, and the same with a few keys from another one, or with a patch."""
    section, clusters = draw(either(("gcpClusters", GCP_CLUSTERS), ("nutanixClusters", NUTANIX_CLUSTERS)))
    old, other = draw(clusters), draw(clusters)
    new = copy.deepcopy(old)
    for key in draw(st.lists(either(*sorted(other)), max_size=1)):
        new[key] = other[key]
    donor = draw(either(*other["pools"].values()))
    for key in draw(st.lists(either(*sorted(donor) or ["labels"]), max_size=2)):
        draw(either(*new["pools"].values()))[key] = donor.get(key, {})
    new["patches"] = draw(st.lists(either(*PATCHES[section]), max_size=1))
    for pool in [*old["pools"].values(), *new["pools"].values()]:
        pool.pop("holdUpgrade", None)
    return draw(st.permutations([fleet_of(section, old), fleet_of(section, new)]))


def what_rolls(fleet):
    """By set and zone, the fields for which Cluster API replaces machines, read straight from the objects."""
    found = {}
    for body in fleet.clusters[0].bodies:
        spec = body.get("spec", {})
        if body["kind"] == "MachineDeployment":
            machine, pool = (
                spec["template"]["spec"],
                spec["template"]["metadata"]["labels"]["node.cluster.x-k8s.io/pool"],
            )
            fields = [machine[key] for key in ("version", "infrastructureRef", "bootstrap")]
            found[f"c/{pool}", machine["failureDomain"]] = [*fields, value_at(spec, "rollout.after")]
        elif body["kind"] == "KubeadmControlPlane":
            found["c/control-plane", ""] = [spec[key] for key in ("version", "machineTemplate", "kubeadmConfigSpec")]
        for pool in value_at(spec, "topology.workers.machineDeployments", []):
            found[f"c/{pool['name']}", ""] = [pool["variables"], pool.get("failureDomain")]
    return found


@settings(max_examples=200)
@given(edits())
def test_diff_misses_nothing_that_render_shows(pair):
    changes = changes_between(*pair)
    old, new = map(what_rolls, pair)
    rolling = {name for name, zone in old.keys() & new.keys() if old[name, zone] != new[name, zone]}
    said = {change.name for change in changes if "roll" in change.actions}
    # On Nutanix, the cluster's own variable rolls every pool too.
    assert rolling <= said if "topology" in str(pair[0].clusters[0].cluster.body) else rolling == said
    names = [{name for name, _ in each} for each in (old, new)]
    assert names[0] - names[1] <= {change.name for change in changes if "delete" in change.actions}

    def applied(fleet):
        return fleet.clusters[0].bodies

    assert bool(changes) == (applied(pair[0]) != applied(pair[1]))
    if changes and pair[0].entries[0].escape_hatches != pair[1].entries[0].escape_hatches:
        assert any(change.actions for change in changes)


def gcp(**changes):
    return {"gcpClusters": {"c": gcp_cluster(**changes)}}


def nutanix(**changes):
    return {"nutanixClusters": {"c": nutanix_cluster(**changes)}}


def group(**changes):
    return {
        "gcpTemplates": {"t": {"gpu": {"type": "l4"}}},
        "gcpGroups": {"g": {"templateRef": "t", "zones": [A], **changes}},
    }


def vm(**changes):
    return {"nutanixVms": {"v": varied({**NUTANIX_VM, "liveChecks": False}, changes)}}


def stack(sections):
    own = {key: value for key, value in sections.items() if ":" not in key}
    values = config(**own) | {key: value for key, value in sections.items() if ":" in key}
    fleet = check_fleet(StackConfig(values, ["gpufleet:credentials"]), report := Report())
    assert not report.failed, report.problems
    return fleet


def pool(**keys):
    return {"pools": {"gpu": keys}}


A100 = {"name": "Ampere 100", "deviceId": None}
SCALED = {"autoscaling": {"min": 0, "max": 4}}
NAMED_LIKE_THE_PLANE = {"pools": {"control-plane": {"zones": [A]}}}


@pytest.mark.parametrize(
    ("old", "new", "name", "action", "words"),
    [
        (
            gcp(),
            gcp(addons={"cloudController": {"enabled": False}}),
            "c/cloud-controller (add-on)",
            "delete",
            "no new node",
        ),
        (gcp(), gcp() | {"kubernetes:context": "other"}, "kubernetes (provider)", "update", "clusterctl move"),
        (gcp(), gcp() | {"kubernetes:kubeconfig": "canary"}, "kubernetes (provider)", "update", "kubeconfig changes"),
        (
            gcp(**NAMED_LIKE_THE_PLANE),
            gcp(**NAMED_LIKE_THE_PLANE, controlPlane={"machineType": "n2-standard-8"}),
            "c/control-plane",
            "roll",
            "n2",
        ),
        (gcp(), gcp(patches=[PATCHES["gcpClusters"][2]]), "c/gpu", "update", "does not know"),
        (gcp(**pool(replicas=2)), gcp(**pool(replicas=2, zones=[A, B])), "c/gpu", "move", "only once the others"),
        (gcp(), gcp(pools={"gpu": None, "l4": {"gpu": {"type": "l4"}, "zones": [A]}}), "c/l4", "create", "renamedFrom"),
        (
            nutanix(**pool(gpu=A100)),
            nutanix(**pool(gpu=A100, sharing={"migProfile": "1g.5gb"})),
            "c/gpu",
            "roll",
            "migProfile: none -> 1g.5gb",
        ),
        (nutanix(), nutanix(storageContainer="s"), "c/CAREN (add-ons)", "update", "next Kubernetes upgrade"),
        (
            nutanix(**pool(**SCALED)),
            nutanix(**pool(autoscaling={"min": 0, "max": 2})),
            "c/gpu",
            "shrink",
            "only as far as",
        ),
        (nutanix(**pool(holdUpgrade=True)), nutanix(**pool(holdUpgrade=True, replicas=3)), "c/gpu", "grow", "frozen"),
        (
            nutanix(),
            nutanix(**pool(holdUpgrade=True), kubernetesVersion="v1.37.0", machineDefaults={"image": "v1.37.0"}),
            "c/gpu",
            "held",
            "any further change of version",
        ),
        (group() | {"gcp:project": "a"}, group() | {"gcp:project": "b"}, "g", "replace", "project: a -> b"),
        (group(), group(overrides={"waitForInstances": True}), "g", "update", "waitForInstances"),
        (group(), group(overrides={"allInstancesConfig": {"labels": {"a": "b"}}}), "g", "roll", "allInstancesConfig"),
        (vm(), vm(prism={"url": "other.invalid"}), "v", "update", "the same Prism Central"),
    ],
)
def test_diff_says_what_follows(old, new, name, action, words):
    (change,) = (each for each in changes_between(stack(old), stack(new)) if each.name == name)
    assert action in change.actions and words in "; ".join(change.reasons) and "canary" not in str(change.reasons)


def test_a_harmless_change_is_listed_apart_and_two_long_texts_show_where_they_differ():
    (change,) = changes_between(stack(gcp()), stack(gcp(**pool(rollout={"maxSurge": 2}))))
    assert (change.actions, change.reasons) == ([], ["pools.gpu.rollout.maxSurge: none -> 2"])
    old, new = (stack(gcp(**pool(metadata={"note": f"{'x' * 200}-last-{last}"}))) for last in ("one", "two"))
    assert "last-one -> " in changes_between(old, new)[0].reasons[0]


@pytest.mark.parametrize(
    ("cloud", "machine"), [(gcp, {"zones": [A], "gpu": {"type": "l4"}}), (nutanix, {"gpu": {"name": "Ampere 40"}})]
)
def test_a_renamed_pool_keeps_its_objects_for_as_long_as_it_names_its_first_name(cloud, machine):
    def named(name, **keys):
        return stack(cloud(pools={"gpu": None, name: machine | keys}))

    first, second = stack(cloud()), named("b", renamedFrom="gpu")
    assert [each.actions for each in changes_between(first, second)] == [[]]
    assert refusals_between(first, second) == refusals_between(second, named("c", renamedFrom="gpu")) == []
    assert refusals_between(second, first) == []
    assert [each.rule for each in refusals_between(second, named("c"))] == ["protected"]
    for wrong in named("b"), named("c", renamedFrom="b"):
        assert "`renamedFrom: gpu`" in refusals_between(second, wrong)[0].message
    both = checked(**cloud(pools={"b": machine | {"renamedFrom": "gpu"}}))[1]
    assert "rename" in {rule for _, rule in problems(both)}


ANY_PATCH = {"machineDefaults": {"allow": ["patch"]}}
SHARING = {
    "gcpClusters": {
        "c": gcp_cluster(deletionProtection=False),
        "next": gcp_cluster(
            controlPlane={"allow": ["shared-network"]}, network={"name": "c", "egress": "existing-nat"}
        ),
    }
}


@pytest.mark.parametrize(
    ("old", "new", "rules"),
    [
        (group(), {}, ["protected"]),
        (group(), group(zones=[B]), ["protected"]),
        (group(deletionProtection=False), {}, []),
        (vm(deletionProtection=False), {}, []),
        (vm(), {}, ["protected"]),
        (SHARING, varied(SHARING, {"gcpClusters": {"c": None}}), ["shared-network"]),
        (gcp(), gcp(**ANY_PATCH, patches=[merge("GCPCluster", "spec.network.name", "x")]), ["immutable"]),
        (gcp(), gcp(kubernetesVersion="v1.36.2"), ["version"]),
        (
            nutanix(),
            nutanix(**ANY_PATCH, patches=[merge("Cluster", "spec.topology.version", "v1.35.5")]),
            ["version"],
        ),
        (gcp(), gcp(patches=[merge("GCPCluster", "spec.network.hostProject", "other")]), ["immutable"]),
        (gcp(), gcp(pools={"gpu": None, "b": {"zones": [A], "renamedFrom": "gpuu"}}), ["rename", "protected"]),
    ],
)
def test_what_is_refused(old, new, rules):
    assert [each.rule for each in refusals_between(stack(old), stack(new))] == rules


def test_a_shared_network_is_refused_unless_it_is_allowed():
    on_it = {"gcpTemplates": {"t": {"gpu": {"type": "l4"}, "project": "acme-ml", "network": "c"}}}
    assert ("gcpClusters.next.network", "shared-network") in problems(checked(**SHARING)[1], "warning")
    raised = varied(SHARING, {"gcpClusters": {"next": {"controlPlane": None}}}) | on_it
    assert problems(checked(**raised)[1]) == {
        (f"{each}.network", "shared-network") for each in ("gcpClusters.next", "gcpTemplates.t")
    }


@pytest.mark.parametrize(("running", "is_refused"), [([(36, 8)], False), ([(36, 8), (37, 0)], True), ([], False)])
def test_a_revert_is_judged_by_the_nodes_that_run(running, is_refused):
    applied = baseline_of(valid(**gcp(**NEXT_MINOR)).clusters[0])
    before = replace(applied, versions=[Version(*each) for each in running], is_live=True)
    check_edit(before, valid(**gcp()).clusters[0], (report := Report()).root)
    assert report.failed == is_refused
    assert "replaced no machine" in refusals_between(stack(gcp(**NEXT_MINOR)), stack(gcp()))[0].message


def test_a_hold_keeps_the_version_the_machine_the_hints_and_the_plugins_config_in_new_zones_too():
    def cluster(keys, **changes):
        return valid(**gcp(**pool(**SCALED, **keys), **changes)).clusters[0]

    sliced = {"sharing": {"timeSlices": 4}}
    edited = cluster(
        {"holdUpgrade": True, "zones": [A, B], "gpu": {"count": 8}, "sharing": {"timeSlices": 2}}, **NEXT_MINOR
    )
    kept, wanted = (
        keep_held(edited, baseline_of(cluster(sliced)), Report().root),
        cluster(sliced | {"zones": [A, B]}),
    )

    def of_pools(manifests):
        found = [
            body
            for body in manifests.bodies
            if "-gpu-" in body["metadata"]["name"] and body["kind"] != "HelmChartProxy"
        ]
        return [
            varied(body, {"metadata": {"annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": None}}})
            for body in found
        ]

    def configs(manifests):
        (proxy,) = (body for body in manifests.bodies if body["metadata"]["name"] == "c-gpu-operator")
        return values_of(proxy)["devicePlugin"]["config"]["data"]

    assert of_pools(kept) == of_pools(wanted) != of_pools(edited) and IMAGE in json.dumps(of_pools(kept))
    assert configs(kept)["for-gpu"] == configs(wanted)["for-gpu"]


@pytest.mark.parametrize(("keys", "protected"), [({}, True), ({"deletionProtection": False}, False)])
def test_a_group_is_protected_with_all_that_hangs_on_it(keys, protected):
    result = mocks.run_stack(config(**group(autoscaling={"min": 1, "max": 2}, **keys)))
    guard, manager = result.one("DeletionGuard"), result.one("InstanceGroupManager")
    assert guard.request.protect == manager.request.protect == protected
    assert result.needs(guard) == {each.urn for each in result.resources if each.request.custom}


def test_diff_says_what_renew_may_need_and_nothing_while_the_pool_is_held():
    (change,) = changes_between(stack(gcp()), stack(gcp(**pool(renew="1"))))
    assert (change.actions, change.spare_gpus) == (["renew"], 1)
    held = gcp(**pool(holdUpgrade=True))
    assert not any(
        each.actions for each in changes_between(stack(held), stack(gcp(**pool(holdUpgrade=True, renew="1"))))
    )


def test_a_whole_object_that_goes_is_named_and_not_spelt_out():
    old, new = ({"healthCheck": {"apiVersion": "v1", "kind": "A"}}, {})
    assert list(map(str, differences(old, new))) == ["healthCheck is removed"]
