"""Live checks and discovery, through Nutanix's own clients, against the simulated Prism Central."""

import itertools
import json

import pulumi
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufleet
from gpufleet.nutanix.packing import fits
from sandbox.prism.api import Fault
from sandbox.prism.hardware import A40_1Q
from tests import mocks
from tests.samples import NUTANIX_MACHINE, checked, config, nutanix_cluster, varied, write_stack

A40 = {"name": "Ampere 40"}


def access(prism, **changes):
    return varied({"url": prism.url, "credentials": "prism", "caBundle": prism.ca_bundle}, changes)


def login(prism):
    return {"prism": {"username": prism.username, "password": prism.password}}


def cluster(prism, **pool):
    return {"nutanixClusters": {"edge": nutanix_cluster(prism=access(prism), liveChecks=None, pools={"gpu": pool})}}


def vm(prism, **changes):
    return {"nutanixVms": {"desk": {"prism": access(prism), **NUTANIX_MACHINE, "gpu": A40, **changes}}}


def live(prism, **sections):
    fleet, report = checked(**{"credentials": login(prism), **sections})
    assert not report.failed
    fleet.check_live()
    return [str(problem) for problem in report.problems]


def test_a_stack_that_fits_passes_and_each_name_is_asked_about_once(prism):
    assert live(prism, **cluster(prism, replicas=3), **vm(prism)) == []
    assert len(set(prism.requests)) == len(prism.requests)


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        ({"gpu": {"name": "A40"}}, "pe-1 has no GPU 'A40'; it has 'Ampere 40' (device 8757) and 'NVIDIA A40-1Q'"),
        ({"gpu": {"name": None, "deviceId": 557}}, "only with `mode: vgpu`"),
        ({"prismElement": "pe1"}, "did you mean pe-1"),
        ({"subnets": ["vlan10"]}, "did you mean vlan-10"),
        ({"image": "it's v1.34.3"}, "there is no image"),
        ({"replicas": 5}, "5 x Ampere 40 needed on pe-1 at minimum size (edge/gpu: 5), and 4 free"),
        ({"gpu": {"count": 3}}, "one VM's cards must share a host (pe-1-host-1: 2, pe-1-host-2: 2)"),
        ({"replicas": 4, "rollout": {"maxSurge": 1}}, "during a rollout"),
    ],
)
def test_errors(prism, pool, expected):
    (problem,) = live(prism, **cluster(prism, **pool))
    assert problem.startswith("error") and expected in problem


def test_too_few_for_the_maximum_only_warns(prism):
    (problem,) = live(prism, **cluster(prism, autoscaling={"min": 0, "max": 5}))
    assert problem.startswith("warning") and "at maximum size" in problem


def test_our_own_cards_count_as_ours_and_others_are_named_from_any_page(prism):
    for number in range(120):
        prism.state.run_vm(f"idle-{number}")
    prism.state.run_vm("edge-gpu-x7k2p-9bq4z-m5n8w", cards=1)
    prism.state.run_vm("edge-gpu-2-x7k2p-9bq4z-m5n8w", cards=1)
    prism.state.run_vm("desktop", cards=1, profile=A40_1Q)
    assert live(prism, **cluster(prism, replicas=2)) == []
    (problem,) = live(prism, **cluster(prism, replicas=3))
    assert "2 free or ours; the rest are held by edge-gpu-2-x7k2p-9bq4z-m5n8w (1 card) and desktop (1 card)" in problem


def test_pools_vms_and_builders_count_together_until_the_image_exists(prism):
    images = {"node": {"prism": access(prism), **NUTANIX_MACHINE, "gpu": A40, "build": {}}}
    sections = {**cluster(prism, replicas=3), **vm(prism), "nutanixImages": images}
    assert "(node/builder: 1, edge/gpu: 3, desk: 1)" in live(prism, **sections)[0]
    prism.state.add_image(checked(**sections)[0].prepared("nutanixImages")[0].name)
    assert live(prism, **sections) == []


def test_an_image_given_by_uuid_is_held_to_the_version_and_a_duplicate_name_is_refused(prism):
    assert "lacks 1.34.3" in live(prism, **cluster(prism, image=prism.state.add_image("old-v1.33.0")))[0]
    prism.state.add_image(NUTANIX_MACHINE["image"])
    assert "more than one image" in live(prism, **cluster(prism))[0]


@pytest.mark.parametrize(
    ("changes", "fault", "reason"),
    [
        ({}, Fault(401, 99), "refused the login"),
        ({}, Fault(500, 99), "answered 500"),
        ({"caBundle": None}, None, "not trusted"),
        ({"url": "https://127.0.0.1:1"}, None, "could not be reached"),
    ],
)
def test_a_prism_that_cannot_be_asked_is_neither_a_wrong_name_nor_a_full_cluster(prism, changes, fault, reason, capfd):
    prism.faults += [fault] if fault else []
    (problem,) = live(
        prism, **vm(prism) | {"nutanixVms": {"desk": {**NUTANIX_MACHINE, "prism": access(prism, **changes)}}}
    )
    assert problem.startswith("warning") and reason in problem and prism.password not in problem
    assert capfd.readouterr() == ("", "")


def test_rate_limits_are_waited_out(prism):
    prism.faults.append(Fault(429, 2, "GET"))
    assert live(prism, **vm(prism)) == []


@given(st.lists(st.integers(1, 4), max_size=6), st.lists(st.integers(0, 8), min_size=1, max_size=3))
def test_packing_agrees_with_trying_every_placement(vms, free):
    def holds(placement):
        return all(
            sum(cards for cards, on in zip(vms, placement, strict=True) if on == host) <= room
            for host, room in enumerate(free)
        )

    assert fits(vms, free) == any(map(holds, itertools.product(range(len(free)), repeat=len(vms))))


def test_from_python_the_check_waits_for_a_secret_password(prism):
    def program():
        credentials = {"username": prism.username, "password": pulumi.Output.secret(prism.password)}
        machine = {"prism_element": "pe-1", "subnets": ["vlan-10"], "image": NUTANIX_MACHINE["image"]}
        args = {
            "prism": {"url": prism.url, "ca_bundle": prism.ca_bundle, "credentials": credentials},
            "kubernetes_version": "v1.34.3",
            "control_plane_endpoint": {"host": "10.0.0.50"},
            "machine_defaults": machine,
            "pools": {"gpu": {"gpu": A40, "replicas": 9}},
        }
        gpufleet.NutanixCluster("edge", args)

    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match="9 x Ampere 40 needed"):
        mocks.run(program, result=result)
    assert result.resources == []


def test_a_vm_reaches_the_provider_with_ids_and_a_secret_login(prism):
    result = mocks.run_stack(
        config(credentials=login(prism), **vm(prism, gpu={**A40, "count": 2}, userData="#cloud-config"))
    )
    inputs = result.one("VirtualMachineV2").inputs
    assert inputs["gpuses"] == [{"deviceId": 8757, "mode": "PASSTHROUGH_COMPUTE", "vendor": "NVIDIA"}] * 2
    assert inputs["clusters"] == [{"extId": prism.state.elements[0].id}]
    subnets = inputs["nics"][0]["nicNetworkInfo"]["virtualEthernetNicNetworkInfo"]["subnets"]
    assert subnets == [{"extId": prism.state.subnets[0]["extId"]}]
    assert prism.password not in mocks.in_clear([each.inputs for each in result.resources])
    # The SDK renames the keys that its types know, and passes any other through.
    assert "_" not in json.dumps(mocks.revealed(inputs)).replace("PASSTHROUGH_COMPUTE", "")


def test_gpus_nutanix_lists_cards_by_host_with_a_password_from_the_environment(prism, tmp_path, cli, monkeypatch):
    prism.state.run_vm("trainer", cards=2)
    credentials = {"prism": {"username": prism.username, "password": {"secure": "opaque"}}}
    stack = write_stack(
        tmp_path / "stack.yaml", credentials=credentials, nutanixVms={"unfinished": {"prism": access(prism)}}
    )
    code, _, error = cli("gpus", "nutanix", stack)
    assert code == 2 and "NUTANIX_PASSWORD" in error and prism.requests == []

    monkeypatch.setenv("NUTANIX_PASSWORD", prism.password)
    card, profile = json.loads(cli("gpus", "nutanix", stack, "--json").out)["gpus"]
    assert [(host["name"], host["free"], host["used"]) for host in card["hosts"]] == [
        ("pe-1-host-1", 0, 2),
        ("pe-1-host-2", 2, 0),
    ]
    assert (profile["mode"], profile["deviceId"], profile["free"]) == ("vgpu", 557, 64)
    assert 'gpu: {name: "Ampere 40", count: 1}' in cli("gpus", "nutanix", stack).out
