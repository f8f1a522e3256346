import json

import pytest

from gpufleet.capi.scaling import MAX_SIZE, MIN_SIZE
from tests import mocks
from tests.samples import (
    NUTANIX_VM,
    checked,
    config,
    gcp_cluster,
    nutanix_cluster,
    valid,
    varied,
    write_stack,
)

A = "us-central1-a"
ON_PRISM = {**NUTANIX_VM, "gpu": {"name": "Ampere 40", "count": 2}, "liveChecks": False}
TEMPLATE = {"t": {"gpu": {"type": "l4", "count": 2}}}


def pool(**changes):
    return {"gcpClusters": {"c": gcp_cluster(pools={"gpu": changes})}}


def group(**changes):
    return {"gcpTemplates": TEMPLATE, "gcpGroups": {"g": {"templateRef": "t", "zones": [A], **changes}}}


def patched(kind, **spec):
    return pool(patches=[{"kind": kind, "merge": {"spec": spec}}], allow=["patch"])


def bounded(most, **changes):
    merge = {"metadata": {"annotations": {MIN_SIZE: "0", MAX_SIZE: most}}}
    return pool(patches=[{"kind": "MachineDeployment", "merge": merge}], allow=["patch"], **changes)


def in_one_zone(**changes):
    merge = {"spec": {"template": {"spec": {"failureDomain": A}}}}
    return pool(patches=[{"kind": "MachineDeployment", "merge": merge}], allow=["patch"], **changes)


def errors(budget, **sections):
    found = [each for each in checked(budget=budget, **sections)[1].problems if each.severity == "error"]
    assert {each.rule for each in found} <= {"budget"}, list(map(str, found))
    return " ".join(each.message for each in found)


@pytest.mark.parametrize(
    ("sections", "gpus"),
    [
        (pool(autoscaling={"min": 0, "max": 7}), 7),
        (pool(replicas=2, sharing={"timeSlices": 4}), 2),
        (patched("MachineDeployment", replicas=9), 9),
        (bounded("1", replicas=50), 50),
        (bounded("+70", replicas=2), 70),
        (in_one_zone(replicas=10, zones=[A, "us-central1-b"]), 10),
        (
            patched(
                "GCPMachineTemplate", template={"spec": {"instanceType": "g2-standard-96", "guestAccelerators": None}}
            ),
            8,
        ),
        (group(autoscaling={"min": 1, "max": 5}), 10),
        ({"nutanixClusters": {"c": nutanix_cluster(pools={"gpu": {"replicas": 3}})}}, 3),
        ({"nutanixVms": {"desk": ON_PRISM}}, 2),
        ({"nutanixImages": {"image": varied(ON_PRISM, {"allow": None, "build": {}})}}, 2),
        (pool(replicas=3) | group(replicas=2) | {"nutanixVms": {"desk": ON_PRISM}}, 9),
    ],
)
def test_every_kind_of_entry_counts_at_its_maximum_and_after_patches(sections, gpus):
    assert not errors({"gpus": gpus}, **sections)
    assert f"takes {gpus} GPUs of {gpus - 1} GPU" in errors({"gpus": gpus - 1}, **sections)


def test_a_bound_is_read_as_far_as_the_autoscaler_reads_it():
    assert "takes 10,000,000,000 GPUs" in errors({"gpus": 2}, **bounded("10000000000"))


def test_going_over_names_the_largest_first():
    sections = pool(replicas=1) | group(replicas=20)
    total = valid(**sections).cost.totals["monthly"]["max"]
    assert not errors({"monthlyUsd": total}, **sections)
    assert (said := errors({"monthlyUsd": total - 0.01}, **sections)).index("g ($") < said.index("c/gpu ($")


@pytest.mark.parametrize(
    ("sections", "budget", "asked", "answer"),
    [
        (
            pool(gpu={"type": "h200"}, zones=["us-central1-b"], provisioning="spot"),
            {"monthlyUsd": 10**6},
            "{hourly: {a3-ultragpu-8g: USD}}",
            {"prices": {"hourly": {"a3-ultragpu-8g": 80}, "monthlyPerGib": {"hyperdisk-balanced": 0.08}}},
        ),
        (
            {"nutanixVms": {"desk": ON_PRISM}},
            {"monthlyUsd": 10**6},
            "{hourly: {Ampere 40: USD}}",
            {"prices": {"hourly": {"Ampere 40": 1, "nutanix-vm": 0}}},
        ),
        (group(externalSize=True), {"gpus": 8}, "{g: {machines: NUMBER}}", {"assume": {"g": {"machines": 4}}}),
        (
            {"gcpGroups": {"g": {"template": "theirs", "zones": [A]}}},
            {"gpus": 8},
            "{g: {gpusEach: NUMBER}}",
            {"assume": {"g": {"gpusEach": 8}}},
        ),
    ],
)
def test_what_cannot_be_counted_is_an_error_that_says_what_to_state(sections, budget, asked, answer):
    assert asked in errors(budget, **sections)
    stated = {"assume": answer["assume"]} if "assume" in answer else {}
    assert not errors(budget | stated, **sections, prices=answer.get("prices", {}))
    assert "at its maximum size" in errors(
        dict.fromkeys(budget, 1) | stated, **sections, prices=answer.get("prices", {})
    )


def test_an_assumption_hides_nothing_that_the_stack_declares():
    assert "takes 10 GPUs" in errors({"gpus": 2, "assume": {"g": {"machines": 1, "gpusEach": 0}}}, **group(replicas=5))


@pytest.mark.parametrize(
    "settings",
    [
        {"budget": {"gpus": -1}},
        {"budget": {"monthlyUsd": "a lot"}},
        {"budget": {"monthlyUsd": float("nan")}},
        {"budget": {"gpu": 4}},
        {"budget": 4},
        {"prices": {"hourly": {"g2-standard-4": -1}}},
    ],
)
def test_a_limit_or_a_price_that_makes_no_sense_is_refused(settings):
    report = checked(**pool(), **settings)[1]
    assert [each.dotted_path.partition(".")[0] for each in report.problems if each.severity == "error"] == [*settings]


def test_a_preview_that_is_over_declares_nothing():
    result = mocks.Result()
    with pytest.raises(Exception, match="takes 3 GPUs of 2 GPUs"):
        mocks.run_stack(config(**pool(replicas=3), budget={"gpus": 2}), preview=True, result=result)
    assert [each.kind for each in result.resources] == ["kubernetes"], "only the provider"


def test_diff_and_cost_still_answer_for_a_stack_that_is_over(cli, tmp_path):
    old, new = (write_stack(tmp_path / f"{n}.yaml", **pool(replicas=n), budget={"gpus": 4}) for n in (1, 6))
    code, out, _ = cli("diff", old, new)
    assert code == 1 and "1 GPU of 4 GPUs (25%) -> 6 GPUs of 4 GPUs (150%)" in out and "refused: budget.gpus" in out
    assert json.loads(cli("diff", new, old, "--json").out)["budget"]["before"] == {"gpus": {"used": 6, "limit": 4}}
    assert (cli("diff", new, old).code, cli("check", new).code) == (0, 1)
    assert "6 GPUs of 4 GPUs" in cli("cost", new).out


def test_a_use_that_lacks_something_says_so(cli, tmp_path):
    theirs = {"gcpGroups": {"g": {"template": "theirs", "zones": [A]}}}
    file = write_stack(tmp_path / "a.yaml", **theirs, budget={"gpus": 4, "monthlyUsd": 100})
    assert "at least $0 of $100" in (out := cli("cost", file).out) and "at least 0 GPUs of 4 GPUs" in out


@pytest.mark.parametrize(
    ("budget", "verdict"), [({}, ":warning:"), ({"gpus": 5}, ":warning:"), ({"gpus": 3}, ":white")]
)
def test_an_edit_that_loosens_the_budget_gets_no_green_tick(cli, tmp_path, budget, verdict):
    old, new = (
        write_stack(tmp_path / f"{n}.yaml", **pool(), budget=each) for n, each in enumerate(({"gpus": 4}, budget))
    )
    assert cli("diff", old, new, "--format", "markdown").out.split("\n\n")[1].startswith(verdict)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"prices": {"hourly": {"g2-standrd-4": 1}}}, "did you mean g2-standard-4?"),
        ({"prices": {"hourly": {"pd-balanced": 1}}}, "prices.hourly.pd-balanced"),
        ({"prices": {"monthlyPerGib": {"c/gpu (disks)": 1}}}, "prices.monthlyPerGib"),
        ({"budget": {"assume": {"c/gpus": {"machines": 1}}}}, "did you mean c/gpu?"),
    ],
)
def test_a_price_or_an_assumption_that_matches_nothing_warns(settings, said):
    (warning,) = (each for each in checked(**pool(), **settings)[1].problems if each.rule == "unknown-key")
    assert warning.severity == "warning" and said in warning.summary


def test_a_shared_price_list_may_have_what_a_stack_does_not_use(cli, tmp_path):
    (tmp_path / "base.yaml").write_text("config: {gpufleet:prices: {hourly: {a3-ultragpu-8g: 60}}}")
    stated = {"hourly": {"g2-standard-4/standard": 1, "c/gpu": 1}, "monthlyPerGib": {"pd-balanced": 1}}
    code, out, _ = cli("check", write_stack(tmp_path / "a.yaml", **pool(), prices=stated, include=["base.yaml"]))
    assert code == 0 and "prices" not in out
