"""Live checks and discovery, through Nutanix's own clients, against the simulated Prism Central."""

import itertools
import json

import pulumi
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import gpufleet
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.image.deadline import Deadline
from gpufleet.nutanix.image.operations import Operations
from gpufleet.nutanix.machine import GpuRequest
from gpufleet.nutanix.packing import fits
from gpufleet.nutanix.placement import Placement, find_placement
from gpufleet.nutanix.prism.client import NotFoundError, Prism, TransientError
from sandbox.prism.api import Fault
from sandbox.prism.hardware import A40_1Q, Element
from tests import mocks
from tests.samples import NUTANIX_MACHINE, NUTANIX_VM, checked, config, entry, nutanix_cluster, varied, write_stack

A40 = {"name": "Ampere 40"}


def access(prism, **changes):
    return varied({"url": prism.url, "credentials": "prism", "caBundle": prism.ca_bundle}, changes)


def login(prism):
    return {"prism": {"username": prism.username, "password": prism.password}}


def cluster(prism, **pool):
    return {"nutanixClusters": {"edge": nutanix_cluster(prism=access(prism), liveChecks=None, pools={"gpu": pool})}}


def vm(prism, **changes):
    return {"nutanixVms": {"desk": {**NUTANIX_VM, "prism": access(prism), "gpu": A40, **changes}}}


def live(prism, **sections):
    fleet, report = checked(**{"credentials": login(prism), **sections})
    assert not report.failed
    fleet.check_live(report)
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
        ({"image": "it's noble v1.36.8"}, "there is no image"),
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
    prism.state.add_image(entry(checked(**sections)[0], "nutanixImages").plan.name)
    assert live(prism, **sections) == []


def test_an_image_given_by_uuid_is_held_to_the_version_and_a_duplicate_name_is_refused(prism):
    assert (
        "lacks 1.36.8"
        in live(prism, **cluster(prism, os="ubuntu-24.04", image=prism.state.add_image("old-v1.35.0")))[0]
    )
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
        prism,
        **vm(prism) | {"nutanixVms": {"desk": {**NUTANIX_VM, "prism": access(prism, **changes)}}},
    )
    assert problem.startswith("warning") and reason in problem and prism.password not in problem
    assert capfd.readouterr() == ("", "")


def test_rate_limits_are_waited_out(prism):
    prism.faults.append(Fault(429, 2, "GET"))
    assert live(prism, **vm(prism)) == []


@given(st.lists(st.integers(1, 4), max_size=6), st.lists(st.integers(0, 8), min_size=1, max_size=3))
@example([2, 2], [4])
@example([2, 2, 2], [5, 1])
@example([2, 2, 3], [3, 4])
def test_packing_agrees_with_trying_every_placement(vms, free):
    def holds(placement):
        return all(
            sum(cards for cards, on in zip(vms, placement, strict=True) if on == host) <= room
            for host, room in enumerate(free)
        )

    assert fits(vms, free) == any(map(holds, itertools.product(range(len(free)), repeat=len(vms))))


def test_from_python_the_check_waits_for_a_secret_password(prism, as_in_a_real_run):
    def program():
        credentials = {"username": prism.username, "password": pulumi.Output.secret(prism.password)}
        machine = {"prism_element": "pe-1", "subnets": ["vlan-10"], "image": NUTANIX_MACHINE["image"]}
        args = {
            "prism": {"url": prism.url, "ca_bundle": prism.ca_bundle, "credentials": credentials},
            "allow": ["shared-login"],
            "kubernetes_version": "v1.36.8",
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


def edge(prism, **changes):
    return {"nutanixClusters": {"edge": nutanix_cluster(prism=access(prism), liveChecks=None, **changes)}}


def test_a_managed_subnet_must_be_clear_of_the_pod_range(prism):
    prism.state.add_subnet("lab", prism.state.elements[0], "192.168.7.0/24")
    (problem,) = live(prism, **cluster(prism, subnets=["lab"]))
    assert problem.startswith("error: nutanixClusters.edge.podCidr") and "192.168.7.0/24" in problem


def test_the_storage_container_must_be_on_every_machines_prism_element(prism):
    assert live(prism, **edge(prism, storageContainer="default-container")) == []
    prism.state.elements.append(other := Element.with_cards("pe-2", [0]))
    prism.state.add_subnet("vlan-20", other, "10.0.1.0/24")
    pools = {"far": {"prismElement": "pe-2", "subnets": ["vlan-20"]}}
    (problem,) = live(prism, **edge(prism, storageContainer="default-container", pools=pools))
    assert problem.startswith("error: nutanixClusters.edge.storageContainer") and "pe-2" in problem


def test_a_vm_takes_no_more_of_a_vgpu_profile_than_prism_allows(prism):
    def asking_for(count):
        return live(prism, **vm(prism, gpu={"name": A40_1Q.name, "mode": "vgpu", "count": count}))

    assert asking_for(16) == []
    assert "at most 16" in asking_for(17)[0]


def test_a_bug_of_ours_is_not_blamed_on_the_network():
    def mistaken():
        raise TypeError("ours")

    with pytest.raises(TypeError, match="ours"):
        Prism(PrismEndpoint("prism.invalid", 9440, "a", "b")).call(mistaken)


@pytest.mark.parametrize(
    ("status", "kind", "said"),
    [
        (400, CloudError, "answered 400: why"),
        (403, CloudError, "lacks a permission"),
        (404, NotFoundError, "answered 404"),
        (429, TransientError, "answered 429"),
        (500, TransientError, "answered 500"),
    ],
)
def test_only_an_answer_that_may_change_is_worth_a_retry(status, kind, said):
    def refused():
        error = Prism(PrismEndpoint("prism.invalid", 9440, "a", "b")).package("vmm").rest.ApiException(status)
        error.body = json.dumps({"data": {"error": [{"message": "why"}]}})
        raise error

    with pytest.raises(CloudError, match=said) as raised:
        Prism(PrismEndpoint("prism.invalid", 9440, "a", "b")).call(refused)
    assert type(raised.value) is kind


@pytest.mark.parametrize(("virtual", "mode"), [(False, "PASSTHROUGH_COMPUTE"), (True, "VIRTUAL")])
def test_ids_are_placed_with_no_question_to_prism(virtual, mode):
    element, subnet, image = (f"0000000{digit}-0000-4000-8000-000000000000" for digit in "123")
    gpu = GpuRequest(name=None, device_id=557, count=2, virtual=virtual)
    gpus = [{"device_id": 557, "mode": mode, "vendor": "NVIDIA"}] * 2
    assert find_placement(None, element, [subnet], image, gpu) == Placement(element, [subnet], image, gpus)


def test_a_vms_lookup_may_wait_for_up_only_if_prism_did_not_answer(prism):
    def run(preview, **changes):
        return mocks.run_stack(
            config(credentials=login(prism), **vm(prism, liveChecks=False, **changes)), preview=preview
        )

    with pytest.raises(gpufleet.FleetError, match="there is no image"):
        run(True, image="missing")
    prism.faults.append(Fault(401, 99))
    assert any("could not be looked up" in each for each in run(True).warnings)
    with pytest.raises(gpufleet.FleetError, match="refused the login"):
        run(False)


def test_the_largest_size_counts_the_extra_machines_of_a_rollout(prism):
    def warnings(most):
        return live(prism, **cluster(prism, autoscaling={"min": 0, "max": most}, rollout={"maxSurge": 1}))

    assert warnings(3) == [] and "5 x Ampere 40 needed on pe-1 at maximum size" in warnings(4)[0]


def test_cards_that_are_just_enough_but_on_different_hosts_are_said_to_be(prism):
    (problem,) = live(prism, **cluster(prism, gpu={"count": 4}))
    assert "must share a host" in problem and "held by" not in problem


def test_an_image_must_fit_the_boot_disk(prism):
    image = prism.state.add_image("large", size_gib=100)
    assert live(prism, **vm(prism, image=image, bootDisk={"sizeGib": 100})) == []
    prism.state.images[image]["sizeBytes"] += 1
    (problem,) = live(prism, **vm(prism, image=image, bootDisk={"sizeGib": 100}))
    assert "desk.bootDisk.sizeGib: large needs 101 GiB;" in problem


@pytest.mark.parametrize(("gpu", "key"), [({"name": "A40"}, "name"), ({"deviceId": 1}, "deviceId")])
def test_an_unknown_gpu_is_reported_at_its_key_also_after_an_image_that_needs_no_build(prism, gpu, key):
    images = {"node": {"prism": access(prism), **NUTANIX_MACHINE, "build": {}}}
    sections = {**vm(prism, gpu=gpu), "nutanixImages": images}
    prism.state.add_image(entry(checked(**sections)[0], "nutanixImages").plan.name)
    (problem,) = live(prism, **sections)
    assert problem.startswith(f"error: nutanixVms.desk.gpu.{key}:")


def test_a_vm_that_is_off_holds_no_card(prism):
    stopped = prism.state.vms[prism.state.run_vm("stopped", cards=2)]
    assert live(prism, **cluster(prism, replicas=4)) != []
    stopped["powerState"] = "OFF"
    assert live(prism, **cluster(prism, replicas=4)) == []


def test_a_password_may_hold_any_character(prism):
    prism.password = "p\N{LATIN SMALL LETTER A WITH DIAERESIS}ss \N{KEY}"
    assert live(prism, **vm(prism)) == []


def test_only_the_machines_prism_element_is_asked_for_its_vms_and_only_about_their_cards(prism):
    prism.state.run_vm("trainer", cards=2)
    with Prism(endpoint(prism)) as client:
        (holder,) = client.gpu_holders(prism.state.elements[0].id)
        assert client.gpu_holders(mocks.IMAGE_UUID) == []
    assert len(holder.gpus) == 2 and holder.cluster is None


def endpoint(prism):
    host, port = prism.url.removeprefix("https://").split(":")
    return PrismEndpoint(host, int(port), prism.username, prism.password, ca_bundle=prism.ca_bundle)


def test_a_request_that_breaks_the_schema_is_told_why(prism):
    with Prism(endpoint(prism)) as client, pytest.raises(CloudError, match="400: /cluster: Object has missing"):
        client.call(client.api("vmm", "VmApi").create_vm, client.package("vmm").AhvConfigVm(name="nowhere"))


def test_an_answer_that_the_client_rejects_is_no_network_fault(prism):
    prism.state.vms[prism.state.run_vm("odd", cards=1)]["gpus"][0]["deviceId"] = "unknown"
    with Prism(endpoint(prism)) as client, pytest.raises(CloudError, match="cannot work with") as raised:
        client.gpu_holders(prism.state.elements[0].id)
    assert not isinstance(raised.value, TransientError)


def test_a_prism_without_the_api_is_told_the_version_that_has_it(prism):
    prism.faults.append(Fault(404, 99, "GET"))
    assert "Prism Central 7.5" in live(prism, **vm(prism))[0]


@pytest.mark.parametrize("once", [False, True])
def test_cards_that_serve_vgpus_are_not_free_however_prism_lists_the_model(prism, once):
    prism.state.elements[0].lists_each_model_once = once
    prism.state.run_vm("desktop", cards=1, profile=A40_1Q)
    assert live(prism, **cluster(prism, replicas=3)) == []
    assert "held by desktop" in live(prism, **cluster(prism, replicas=4))[0]


def test_one_prism_element_that_refuses_does_not_end_the_listing(prism, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("NUTANIX_PASSWORD", prism.password)
    esxi = Element.with_cards("esxi", [0])
    esxi.refuses_gpu_calls = True
    prism.state.elements.insert(0, esxi)
    credentials = {"prism": {"username": prism.username, "password": {"secure": "opaque"}}}
    stack = write_stack(tmp_path / "stack.yaml", credentials=credentials, **vm(prism))
    code, out, error = cli("gpus", "nutanix", stack, "--json")
    assert code == 0 and len(json.loads(out)["gpus"]) == 2 and "the GPUs of esxi could not be listed" in error
    del prism.state.elements[1]
    assert cli("gpus", "nutanix", stack).code == 2


def test_a_pools_project_and_categories_are_looked_up(prism):
    prism.state.projects["ml"] = mocks.IMAGE_UUID
    prism.state.add_category("It's", "gpu")
    assert live(prism, **cluster(prism, project="ml", categories={"It's": "gpu"})) == []
    project, category = live(prism, **cluster(prism, project="ai", categories={"It's": "cpu"}))
    assert "pools.gpu.project: there is no project" in project and "use gpu" in category


@pytest.mark.parametrize("switch", ["stale_calls", "stale_tasks"])
def test_a_builders_change_is_tried_again_while_its_etag_changes_by_itself(prism, switch):
    uuid = prism.state.run_vm("builder")
    with Prism(endpoint(prism)) as client:
        operations = Operations(client, Deadline(60))
        setattr(prism, switch, 2)
        operations.shut_down(uuid)
        setattr(prism, switch, 2)
        assert operations.delete_vms_named("builder") == 1
    assert prism.state.vms == {} and getattr(prism, switch) == 0


def test_each_failure_domain_is_looked_up_and_its_cards_are_counted(prism):
    def in_domains(subnet, **pool):
        domains = {
            "a": {"prismElement": "pe-1", "subnets": ["vlan-10"]},
            "b": {"prismElement": "pe-1", "subnets": [subnet]},
        }
        changes = {"failureDomains": domains, "machineDefaults": {"prismElement": None, "subnets": None}}
        return live(prism, **varied(cluster(prism, failureDomain="a", **pool), {"nutanixClusters": {"edge": changes}}))

    prism.state.add_subnet("vlan-11", prism.state.elements[0], "10.0.0.0/24")
    assert in_domains("vlan-11") == []
    assert in_domains("gone")[0].startswith("error: nutanixClusters.edge.failureDomains.b.subnets[0]")
    assert "[gpu-capacity]" in in_domains("vlan-11", replicas=9)[0]


def test_no_cluster_is_built_over_one_that_prism_has(prism, as_in_a_real_run):
    values = config(credentials=login(prism), **cluster(prism))
    prism.state.run_vm("edge-notes", cards=0)
    assert mocks.run_stack(values).of("Cluster")
    prism.state.run_vm("edge-x7k2p-9bq4z", cards=0)
    with pytest.raises(gpufleet.FleetError, match="Prism has the VM edge-x7k2p-9bq4z"):
        mocks.run_stack(values)
