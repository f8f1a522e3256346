"""A management cluster that has lost a cluster whose machines still run."""

import json
import re
import shlex

from tests.e2e.harness import NO_OPERATOR


def lose_every_object(stack):
    """Empties the namespace, and lets no controller delete a VM."""
    stack.by_hand("patch", "cluster", "train", "--type=merge", '--patch={"spec":{"paused":true}}')
    stack.by_hand("wait", "machine", "--all", "--for=condition=Paused")
    while names := stack.objects():
        stack.by_hand(
            "patch", *names, "--type=merge", f"--patch={json.dumps({'metadata': {'finalizers': None}})}", may_fail=True
        )
        stack.by_hand("delete", *names, "--wait=false", may_fail=True)


def test_no_run_builds_a_second_cluster_over_it(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR)
    stack.up()
    vms = stack.vms()
    lose_every_object(stack)
    assert stack.vms() == vms
    for run in stack.preview(ok=False), stack.up(ok=False), stack.up("--refresh", ok=False):
        assert "this stack has made this cluster before" in run.output
    stack.pulumi("refresh", "--yes")
    (command,) = set(re.findall(r"pulumi (state delete .*?) \[lost-cluster\]", stack.up(ok=False).output))
    stack.pulumi(*shlex.split(command), "--yes")
    stack.edit_gcp(liveChecks=None)
    assert "has the load balancer train-apiserver" in stack.up(ok=False).output
    assert stack.vms() == vms and stack.objects() == []
