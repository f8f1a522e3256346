import json

import pytest

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.hardware import hardware_named
from gpufleet.gcp.prices import vm_price
from tests.samples import (
    GCP,
    NUTANIX,
    NUTANIX_VM,
    gcp_cluster,
    nutanix_cluster,
    valid,
    write_stack,
)

A = "us-central1-a"
H200 = {"gpu": {"type": "h200"}, "zones": ["us-central1-b"], "provisioning": "spot"}


def hourly(machine_type, region="us-central1", provisioning=Provisioning.STANDARD):
    price = vm_price(hardware_named(machine_type, None, 0), region, provisioning)
    return price and price.hourly


def lines(**sections):
    return {line.name: line for line in valid(**sections).cost.lines}


@pytest.mark.parametrize(
    ("machine_type", "region", "price"),
    [
        # These are from SkyPilot's catalog, which reads Google's billing API by itself.
        ("n2-highcpu-96", "us-central1", 3.44141),
        ("n2-highcpu-96", "europe-west4", 3.78874),
        ("n2-highmem-128", "us-central1", 7.70698),
        ("n2-highmem-128", "asia-northeast1", 9.88112),
        ("n2-highmem-16", "africa-south1", 1.15298),
        # These are sums of Google's SKUs for a custom vCPU and a custom GiB.
        ("n2-custom-6-20480", "us-central1", 6 * 0.033191 + 20 * 0.004449),
        ("n2-custom-32-16384", "us-central1", 32 * 0.033191 + 16 * 0.004449),
    ],
)
def test_a_price_agrees_with_a_second_source(machine_type, region, price):
    assert hourly(machine_type, region) == pytest.approx(price, rel=0.001)


@pytest.mark.parametrize("series", ["n1", "n2", "n2d", "e2", "n4", "g2"])
@pytest.mark.parametrize("provisioning", [Provisioning.STANDARD, Provisioning.SPOT])
def test_a_custom_shape_costs_a_little_more_than_the_same_predefined_one(series, provisioning):
    custom = f"{series}-custom-16-{61440 if series == 'n1' else 65536}"
    ratio = hourly(custom, provisioning=provisioning) / hourly(f"{series}-standard-16", provisioning=provisioning)
    assert 1.01 < ratio < 1.051


@pytest.mark.parametrize(
    ("machine_type", "region", "provisioning"),
    [
        ("n2-custom-2-65536-ext", "us-central1", Provisioning.STANDARD),
        ("g2-standard-4", "us-central1", Provisioning.FLEX_START),
        ("g2-standard-4", "mars-north1", Provisioning.STANDARD),
        ("a3-highgpu-1g", "us-central1", Provisioning.STANDARD),
    ],
)
def test_what_no_source_prices_or_google_does_not_sell_has_no_price(machine_type, region, provisioning):
    assert hourly(machine_type, region, provisioning) is None


def test_a_default_cluster_has_a_whole_price_with_disks_load_balancer_and_nat(cli, tmp_path):
    file = write_stack(tmp_path / "a.yaml", gcpClusters={"c": gcp_cluster(pools={"gpu": {"localSsds": 1}})})
    report = json.loads(cli("cost", file, "--json").out)
    each = {line["name"]: line["hourlyEach"] for line in report["lines"]}
    assert report["totals"]["unpriced"] == [] and "at least" not in cli("cost", file).out
    assert (each["c (load balancer)"], each["c (NAT)"], each["c (NAT addresses)"]) == (0.025, 0.0014, 0.005)
    # 100 GiB of pd-balanced at $0.10 a month, and 375 GiB of local SSD at $0.08.
    assert each["c/gpu (disks)"] * 730 == pytest.approx(100 * 0.10 + 375 * 0.08, abs=0.01)
    assert report["totals"]["hourly"]["max"] == pytest.approx(sum(one["hourly"]["max"] for one in report["lines"]))


def test_nat_is_billed_for_no_more_than_32_vms():
    assert lines(gcpClusters={"c": gcp_cluster(pools={"gpu": {"replicas": 90}})})["c (NAT)"].size.max == 32


def test_gpus_and_cost_give_one_price_for_one_machine(cli):
    offers = json.loads(cli("gpus", "gcp", "h100", "--region", "us-central1", "--json").out)["offers"]
    assert {offer["hourly"] is None for offer in offers} == {True, False}
    for offer in offers:
        model = "standard" if offer["hourly"] else "spot"
        template = {"machineType": offer["machineType"], "region": offer["region"], "provisioning": model}
        assert lines(gcpTemplates={"t": template})["t (template)"].hourly(1) == (offer["hourly"] or offer["spotHourly"])


@pytest.mark.parametrize(
    ("stated", "price"),
    [
        ({"a3-ultragpu-8g": 80}, 80),
        ({"a3-ultragpu-8g": 80, "a3-ultragpu-8g/spot": 30}, 30),
        ({"a3-ultragpu-8g/spot": 30, "c/gpu": 7}, 7),
        ({"a3-ultragpu-8g/standard": 80}, None),
    ],
)
def test_a_stated_price_is_the_closest_one(stated, price):
    found = lines(gcpClusters={"c": gcp_cluster(pools={"gpu": H200})}, prices={"hourly": stated})
    assert found["c/gpu"].hourly(1) == price


def test_nutanix_cards_have_the_price_that_the_stack_states():
    vm = {**NUTANIX_VM, "gpu": {"name": "Ampere 40", "count": 2}}
    sections = {NUTANIX: {"c": nutanix_cluster()}, "nutanixVms": {"desk": vm}}
    assert lines(**sections)["desk"].hourly(1) is None
    priced = lines(**sections, prices={"hourly": {"Ampere 40": 1.5, "nutanix-vm": 0.25}})
    assert (priced["c/gpu"].hourly(1), priced["desk"].hourly(1)) == (1.75, 3.25)


def test_a_cards_price_counts_without_its_vms_and_a_vms_is_not_whole_without_its_cards():
    vms = {"desk": {**NUTANIX_VM, "gpu": {"name": "Ampere 40", "count": 2}}}
    cards, vm = (valid(nutanixVms=vms, prices={"hourly": {key: 1.5}}).cost for key in ("Ampere 40", "nutanix-vm"))
    assert (cards.hourly("max"), cards.unpriced, cards.most_gpus) == (3, [], 2)
    assert [line.name for line in cards.lines if not line.price] == ["desk (without its cards)"]
    assert vm.unpriced == ["desk"]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({"replicas": 1}, {"replicas": 51}, "c/gpu adds 50 machines and adds 400 GPUs, at an unknown price"),
        ({"replicas": 3}, {"replicas": 2}, "c/gpu removes 1 machine and removes 8 GPUs, at an unknown price"),
        (
            {"gpu": {"type": "l4"}, "replicas": 8},
            {},
            "c/gpu adds 1 machine and adds 8 GPUs, at an unknown price",
        ),
        (
            {"autoscaling": {"min": 0, "max": 50}},
            {"autoscaling": {"min": 50, "max": 50}},
            "c/gpu adds 50 machines and adds 400 GPUs to its minimum, at an unknown price",
        ),
        ({}, {"gpu": {"type": "b200"}}, "c/gpu changes, at an unknown price"),
        ({}, {"bootDisk": {"sizeGib": 900}}, "c/gpu (disks) changes, at an unknown price"),
    ],
)
def test_an_edit_of_what_has_no_price_is_never_unchanged(cli, tmp_path, before, after, said):
    files = [
        write_stack(tmp_path / f"{side}.yaml", **{GCP: {"c": gcp_cluster(pools={"gpu": H200 | pool})}})
        for side, pool in enumerate((before, after))
    ]
    assert said in (out := cli("diff", *files).out) and "unchanged" not in out
    assert "unchanged" in cli("diff", files[0], files[0]).out


def compared(cli, tmp_path, before, after, *flags):
    files = (write_stack(tmp_path / f"{side}.yaml", **each) for side, each in enumerate((before, after)))
    return cli("diff", *files, *flags).out


def test_a_renamed_pool_is_not_counted_as_machines_that_go_and_come(cli, tmp_path):
    def renamed_to(replicas):
        pools = {"old": H200 | {"replicas": 3}}, {"big": H200 | {"replicas": replicas, "renamedFrom": "old"}}
        return compared(cli, tmp_path, *({"gcpClusters": {"c": gcp_cluster(pools=each)}} for each in pools))

    assert "renamed from c/old" in (out := renamed_to(3)) and "unknown price" not in out
    unknown = [line for line in renamed_to(4).splitlines() if "unknown price" in line]
    assert unknown == ["c/big adds 1 machine and adds 8 GPUs, at an unknown price."]


def test_another_stacks_template_is_told_from_the_next(cli, tmp_path):
    sides = ({"gcpGroups": {"g": {"template": name, "zones": [A]}}} for name in ("small", "large"))
    assert "g changes, at an unknown price" in compared(cli, tmp_path, *sides)


def test_what_can_no_longer_be_counted_is_no_saving(cli, tmp_path):
    sides = (
        {"gcpTemplates": {"t": {"gpu": {"type": "l4"}}}, "gcpGroups": {"g": {"templateRef": "t", "zones": [A], **size}}}
        for size in ({"replicas": 20}, {"externalSize": True})
    )
    comment = compared(cli, tmp_path, *sides, "--format", "markdown")
    assert "-> at least \\$0\n" in comment and "**GPUs:** 20 -> at least 0" in comment


def test_entries_of_one_name_in_two_sections_are_compared_apart(cli, tmp_path):
    template = {key: H200[key] for key in ("gpu", "provisioning")}
    sides = (
        {
            "gcpTemplates": {"t": template},
            "gcpGroups": {"w": {"templateRef": "t", "zones": H200["zones"], "replicas": replicas}},
            "nutanixVms": {"w": NUTANIX_VM},
        }
        for replicas in (1, 51)
    )
    assert "w adds 50 machines and adds 400 GPUs" in compared(cli, tmp_path, *sides)
