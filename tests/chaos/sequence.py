"""One seeded sequence of edits, each cut short and then retried or reverted."""

import collections
import contextlib
import json
import os
import random
import re
import signal
import time

import yaml

from gpufleet.capi.node_sets import MARK
from gpufleet.values.trees import merged, pruned, value_at
from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, OTHER_ZONE, ZONE
from tests.e2e.jobs import Job
from tests.e2e.upgrades import FIRST_PROGRAM
from tests.releases import FORMAT_1, FORMAT_2
from tests.samples import IMAGE

EDITS = {
    "more GPUs": {"pools": {"gpu": {"gpu": {"count": 2}}}},
    "another image": {"pools": {"cpu": {"image": f"{IMAGE}-b"}}},
    "a taint": {"pools": {"gpu": {"taints": [{"key": "team", "effect": "NoExecute"}]}}},
    "a label": {"pools": {"gpu": {"labels": {"example.com/billing": "ml"}}}},
    "grow": {"pools": {"cpu": {"replicas": 2}}},
    "shrink": {"pools": {"gpu": {"replicas": 0}}},
    "move": {"pools": {"cpu": {"zones": [OTHER_ZONE]}}},
    "add a pool": {"pools": {"new": {"zones": [ZONE], "provisioning": "spot"}}},
    "remove a pool": {"pools": {"cpu": None}},
    "autoscale": {"pools": {"gpu": {"replicas": None, "autoscaling": {"min": 1, "max": 3}}}},
    "no cloud controller": {"addons": {"cloudController": {"enabled": False}}},
    "a patch": {"patches": [{"kind": "MachineDeployment", "merge": {"spec": {"deletion": {"order": "Oldest"}}}}]},
}
# `lost` is a kill whose checkpoints never arrived, which widens the instant between a request and its record.
CUTS = ("interrupt", "kill", "lost")
FOREIGN = "train-theirs-a"
KEPT_BACK = {"timeouts": {"kubernetesAPICallSeconds": None}}
KEPT_BACK_FROM_WORKERS = {"bootCommands": None, "serviceAccounts": {"scopes": None}}


def run_sequence(stack, seed):
    """Returns what was done. Any broken promise fails an assertion."""
    chance, story = random.Random(seed), []
    pools = {"gpu": {"replicas": 1}, "cpu": {"zones": [ZONE]}}
    stack.add_gcp_cluster(**NO_OPERATOR, pools=pools, deletionProtection=True, createTimeoutSeconds=600)
    # Even seeds start on an earlier release, and alternate between the two.
    if release := {2: FORMAT_2, 0: FORMAT_1}.get(seed % 4):
        story.append(upgrade_from(release, stack, chance))
    elif chance.random() < 0.5:
        story.append({"edit": "first up", **cut_short(stack, "up", chance, most_steps=16)})
        assert_destroy_harms_nothing(stack)
    stack.up()
    add_foreign_pool(stack)
    untouchable = {*stack.vms("train-control-plane"), *stack.vms(FOREIGN)}
    for index, name in enumerate(choose_edits(chance)):
        # A protected cluster would refuse to lose a pool that has nodes.
        if name == "remove a pool":
            stack.edit_gcp(deletionProtection=False)
            stack.up()
        job = start_job(stack, f"train-{index}", EDITS[name])
        original = stack.file.read_text()
        stack.edit_gcp(**EDITS[name])
        story.append(step := {"edit": name, **cut_short(stack, "up", chance, most_steps=4)})
        if chance.random() < 0.3 and name != "remove a pool":
            step["destroy tried"] = True
            assert_destroy_harms_nothing(stack)
        step["then"] = chance.choice(["retry", "revert", "revert"])
        if step["then"] == "revert":
            # As the refusal to remove a pool that has nodes says.
            if name == "add a pool":
                stack.edit_pool("new", replicas=0)
                stack.up()
            stack.file.write_text(original)
        step["named leftovers"] = converge(stack, job)
        assert untouchable <= stack.vms().keys()
    stack.edit_gcp(deletionProtection=False)
    stack.up()
    if chance.random() < 0.3:
        story.append({"edit": "destroy", **cut_short(stack, "destroy", chance, most_steps=12)})
    stack.destroy()
    stack.assert_nothing_left()
    return story


def upgrade_from(release, stack, chance):
    """Makes the cluster with an earlier release, and cuts today's first run short. No machine may be replaced."""
    (stack.folder / "__main__.py").write_text(FIRST_PROGRAM)
    with stack.on_release(release):
        stack.up()
    before = stack.vms()
    step = {"edit": "upgrade", **cut_short(stack, "up", chance, most_steps=20)}
    converge(stack)
    assert stack.vms() == before
    return step


def choose_edits(chance):
    """Two, of which the second does not bring back half of a pool that the first removed."""
    first, second = chance.sample(sorted(EDITS), 2)
    return (second, first) if first == "remove a pool" else (first, second)


def start_job(stack, name, edit):
    """Starts a Job in the pool that an edit is about to touch, or in another if that one has no node."""
    touched = [*edit.get("pools", ()), "gpu", "cpu"]
    pool = next((pool for pool in touched if stack.vms(f"train-{pool}")), None)
    return Job(stack, name, pool) if pool else None


def cut_short(stack, command, chance, *, most_steps):
    how, steps = chance.choice(CUTS), chance.randint(1, most_steps)
    delay = chance.uniform(0, chance.choice([0.05, 0.5, 6]))
    saved, log = stack.saved_state() if how == "lost" else None, stack.folder / "cut.jsonl"
    log.write_text("")
    with stack.start(command, "--yes", "--skip-preview", f"--event-log={log}") as process:
        started = time.monotonic()
        while process.poll() is None and (begun := steps_begun(log)) < steps:
            # An edit may have fewer steps than were drawn, and is then cut short in its wait.
            if begun and time.monotonic() - started > 10:
                break
            time.sleep(0.01)
        time.sleep(delay)
        was_running = process.poll() is None
        if how == "interrupt":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=600)
        else:
            stack.kill(process)
    if saved:
        stack.lose_state_since(saved)
    return {"cut": how, "was running": was_running}


def steps_begun(log):
    return len(re.findall(r'"resourcePreEvent":\{"metadata":\{"op":"(?!same|read)', log.read_text()))


def standing(stack):
    items = json.loads(stack.by_hand("get", "cluster,gcpcluster,kubeadmcontrolplane,machinedeployment", "-o", "json"))
    return {each["metadata"]["uid"] for each in items["items"] if "deletionTimestamp" not in each["metadata"]}


def assert_destroy_harms_nothing(stack):
    # A request that was under way at the cut may still land.
    time.sleep(1)
    before = standing(stack)
    with stack.start("destroy", "--yes", "--skip-preview") as process:
        process.communicate()
    assert standing(stack) >= before


def add_foreign_pool(stack):
    original = stack.file.read_text()
    stack.edit_pool("theirs", zones=[ZONE])
    stack.apply_by_hand([each for each in stack.rendered_by_someone_else() if FOREIGN in each["metadata"]["name"]])
    stack.file.write_text(original)
    wait_for("the foreign VM", lambda: stack.vms(FOREIGN))


def converge(stack, job=None):
    """One plain `up`, and then the command that it names for anything that it left. Returns whether it left any.

    The Job must have outlived all that came before. Once it has ended, the rest follows with no further edit.
    """
    output = stack.up().output
    if job:
        assert job.is_running, "the Job was evicted"
        job.end()
        wait_for("the nodes that waited for it", lambda: is_settled(stack), 600, pause=2)
    if "run `pulumi up` after the last" in output:
        output = stack.up().output
    named = re.search(r"kubectl -n \S+ delete ([^[]+)", output)
    left = set(named[1].split() if named else ()) & set(stack.objects())
    assert not any(FOREIGN in each for each in left)
    if left:
        stack.by_hand("delete", *left)
    assert_live_is_the_file(stack)
    return bool(left)


def is_settled(stack):
    deployments = stack.api.get(stack.path("machinedeployments"))["items"]
    counts = ("replicas", "upToDateReplicas", "availableReplicas")
    return all(each["status"].get(count) == each["spec"]["replicas"] for each in deployments for count in counts)


def assert_live_is_the_file(stack):
    rendered = json.loads(stack.gpufleet("render", stack.file, "--json").stdout)["items"]
    kinds = ",".join({each["kind"] for each in rendered} | {"MachineHealthCheck", "Deployment", "ClusterResourceSet"})
    listed = json.loads(stack.by_hand("get", kinds, "-o", "json"))["items"]
    live = {
        (each["kind"], each["metadata"]["name"]): each for each in listed if FOREIGN not in each["metadata"]["name"]
    }
    names = {each["metadata"]["name"] for each in rendered}
    for body in with_kept_names(rendered, live):
        found = live.pop((body["kind"], body["metadata"]["name"]))
        wanted = {key: body[key] for key in body.keys() - {"metadata"}}
        if body["kind"] == "KubeadmControlPlane" and "kept" in found["metadata"]["annotations"][MARK]:
            parts = dict.fromkeys(("initConfiguration", "joinConfiguration"), KEPT_BACK)
            wanted = merged(wanted, {"spec": {"kubeadmConfigSpec": {**parts, "bootCommands": None}}})
        if body["metadata"]["name"] not in names:
            wanted = pruned(merged(wanted, {"spec": {"template": {"spec": KEPT_BACK_FROM_WORKERS}}}))
        if body["kind"] == "MachineDeployment":
            # A run adds the labels that the steward must remove, which no file knows.
            wanted = merged(wanted, {"spec": {"template": {"metadata": {"annotations": None}}}})
        assert_holds(found, wanted)
        if body["kind"] == "MachineDeployment":
            assert found["spec"].get("deletion") == body["spec"].get("deletion")
    assert [key for key in live if not key[0].endswith("Template") and key[1].startswith("train")] == []

    wanted = collections.Counter()
    for name, pool in yaml.safe_load(stack.file.read_text())["config"]["gpufleet:gcpClusters"]["train"][
        "pools"
    ].items():
        prefix = f"train-{name}-{pool['zones'][0][-1]}"
        machine = (prefix, pool["gpu"].get("count", 1) if "gpu" in pool else 0, pool.get("image", IMAGE))
        wanted[machine] = pool.get("replicas", 1)
    workers = (vm for name, vm in stack.vms().items() if not name.startswith(("train-control-plane", FOREIGN)))
    running = collections.Counter(
        (vm["name"].rsplit("-", 2)[0], vm["acceleratorCount"], stack.image_of(vm["name"])) for vm in workers
    )
    assert running == wanted


def with_kept_names(rendered, live):
    """A pool that an upgrade has kept has today's templates under their earlier names, which no file knows."""
    text = json.dumps(rendered)
    for pool in (each for each in rendered if each["kind"] == "MachineDeployment"):
        found = live[pool["kind"], pool["metadata"]["name"]]
        for path in "spec.template.spec.infrastructureRef.name", "spec.template.spec.bootstrap.configRef.name":
            if "kept" in json.loads(found["metadata"]["annotations"][MARK]):
                text = text.replace(value_at(pool, path), value_at(found, path))
    return json.loads(text)


def assert_holds(live, wanted):
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_holds(live[key], value)
    elif isinstance(wanted, list):
        for pair in zip(live, wanted, strict=True):
            assert_holds(*pair)
    else:
        assert live == wanted
