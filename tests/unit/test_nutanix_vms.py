"""A VM on day 2: what each edit does, by the provider's source, in `diff`, and against the simulated Prism."""

import json

import pytest

import gpufleet
from gpufleet.checks.fields import fields_of
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.edits import EDITS, POWERED_OFF_FOR, SET_AT_CREATION, Outcome
from gpufleet.values.wording import camel_case
from scripts.nutanix_provider_facts import FACTS
from tests import mocks
from tests.samples import (
    NUTANIX_MACHINE,
    PRISM,
    ROOT,
    changes_between,
    checked,
    config,
    entry,
    problems,
    refusals_between,
    valid,
    varied,
)
from tests.unit.test_nutanix_live import A40, access, login

PROVIDER = json.loads(FACTS.read_text())
BASE = {
    **NUTANIX_MACHINE,
    "allow": ["unverified-tls"],
    "gpu": A40,
    "dataDisks": [{"sizeGib": 50}],
    "categories": {"Env": "dev"},
}
UNPROTECTED = {"deletionProtection": False}
AN_EDIT_OF = {
    "vcpuSockets": {"vcpuSockets": 8},
    "vcpusPerSocket": {"vcpusPerSocket": 2},
    "memoryGib": {"memoryGib": 64},
    "gpu.count": {"gpu": {"count": 2}},
    "subnets": {"subnets": ["vlan-10", "vlan-20"]},
    "bootDisk.sizeGib": {"bootDisk": {"sizeGib": 80}},
    "dataDisks": {"dataDisks": [{"sizeGib": 60}, {"sizeGib": 5}]},
    "categories": {"categories": {"Team": "ml"}},
    "gpu": {"gpu": {"name": "Tesla T4"}},
    "image": {"image": "other"},
    "prismElement": {"prismElement": "pe-2"},
    "bootType": {"bootType": "uefi"},
    "project": {"project": "ml"},
    "userData": {"userData": "#cloud-config"},
}


def fleet(**changes):
    return valid(nutanixVms={"desk": varied({**BASE, "prism": PRISM, "liveChecks": False}, changes)})


def in_the_sdk(name):
    """Pulumi's bridge makes a plural of each block's name."""
    inputs = entry(fleet(project="ml", userData="#"), "nutanixVms").rendered.inputs
    return next((each for each in (f"{name}s", f"{name}es") if each in {*inputs, *SET_AT_CREATION}), name)


@pytest.mark.parametrize("key", EDITS)
def test_the_table_is_what_the_providers_source_does(key):
    name, outcome = EDITS[key].input, EDITS[key].outcome
    if outcome is Outcome.REFUSED:
        cannot_apply = [*PROVIDER["replaces_for"], *PROVIDER["drops_changed_items_of"]]
        cannot_apply += ["disks"] * PROVIDER["drops_a_disks_source"]
        # These are sent as plain updates, though Prism has another call for a move, and a guest boots in one way.
        cannot_apply += {"cluster", "boot_config"} & set(PROVIDER["powers_off_for"])
        assert name in cannot_apply or name not in PROVIDER["sends"]
    else:
        assert name in PROVIDER["sends"] and name not in PROVIDER["replaces_for"]
        assert (name in PROVIDER["powers_off_for"]) == (outcome is Outcome.POWER_OFF)
        assert (name in PROVIDER["powers_off_to_shrink"]) == (outcome is Outcome.POWER_OFF_TO_SHRINK)


def test_the_table_has_every_key_that_reaches_the_vm():
    not_of_the_vm = {"edition", "allow", "deletionProtection", "liveChecks", "prism"}
    keys = {camel_case(key) for key in fields_of(NutanixVmArgs)} - not_of_the_vm - {"imageRef", "overrides"}
    assert keys == {key.partition(".")[0] for key in EDITS} and AN_EDIT_OF.keys() == EDITS.keys()


def test_the_docs_have_the_table():
    rows = [row for row in (ROOT / "docs/nutanix.md").read_text().splitlines() if row.startswith("|")]
    for key, edit in EDITS.items():
        assert any(f"`{key}`" in row and row.endswith(f"| {edit.outcome} |") for row in rows), key


@pytest.mark.parametrize("key", EDITS)
def test_diff_says_what_an_edit_does_or_refuses_it(key):
    old, new = fleet(), fleet(**AN_EDIT_OF[key])
    (change,), refused = changes_between(old, new), refusals_between(old, new)
    assert change.actions == ["update"]
    if EDITS[key].outcome is Outcome.REFUSED:
        assert [(each.dotted_path, each.rule) for each in refused] == [(f"nutanixVms.desk.{key}", "vm-edit")]
        assert refusals_between(old, fleet(**AN_EDIT_OF[key], allow=["vm-edit", "unverified-tls"])) == []
    else:
        assert refused == [] and f"{key}: {EDITS[key].outcome}" in "; ".join(change.reasons)
        assert ("shut its guest down first" in str(change.reasons)) == (EDITS[key].outcome is not Outcome.RUNNING)


def disks(*sizes):
    return {"dataDisks": [{"sizeGib": size} for size in sizes]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"bootDisk": {"sizeGib": 30}}, [("bootDisk.sizeGib", "vm-edit")]),
        ({}, disks(49), [("dataDisks[0].sizeGib", "vm-edit")]),
        (disks(50, 60), disks(50), [("dataDisks", "protected")]),
        (disks(50, 60), disks(50) | UNPROTECTED, [("dataDisks", "protected")]),
        (disks(50, 60) | UNPROTECTED, disks(50), []),
        ({}, {"image": mocks.IMAGE_UUID}, []),
        (disks(50, 60) | UNPROTECTED, disks(60), [("dataDisks[0].sizeGib", "vm-edit")]),
        ({}, {"categories": None}, [("categories", "vm-edit")]),
        ({}, {"gpu": None}, []),
        ({}, {"prismElement": mocks.IMAGE_UUID}, []),
        ({}, {"overrides": {"description": "mine"}}, []),
        ({}, {"overrides": {"guestTools": [{"isEnabled": True}]}}, [("overrides", "vm-edit")]),
    ],
)
def test_edits_whose_outcome_depends_on_the_value(old, new, expected):
    refused = refusals_between(fleet(**old), fleet(**new))
    assert [(each.dotted_path.removeprefix("nutanixVms.desk."), each.rule) for each in refused] == expected


@pytest.mark.parametrize(
    ("overrides", "path"), [({"descripton": "a"}, "descripton"), ({"gpuses": None}, "gpuses"), ({"nics": []}, "nics")]
)
def test_overrides_are_held_to_the_providers_inputs_and_to_our_keys(overrides, path):
    report = checked(nutanixVms={"desk": {**BASE, "prism": PRISM, "overrides": overrides}})[1]
    assert problems(report) == {(f"nutanixVms.desk.overrides.{path}", "overrides")}


@pytest.fixture
def run(prism):
    prism.state.add_category("Env", "dev")

    def run(changes=None, images=None, **options):
        desk = varied({**BASE, "prism": access(prism)}, changes or {})
        return mocks.run_stack(
            config(credentials=login(prism), nutanixVms={"desk": desk}, nutanixImages=images or {}), **options
        )

    return run


def test_what_prism_adds_by_itself_or_would_replace_the_vm_never_reaches_the_provider_as_an_edit(run):
    request = run({"userData": "#cloud-config"}).one("VirtualMachineV2").request
    unsafe = [*PROVIDER["replaces_for"], "cd_roms", "guest_tools", "power_state"]
    assert {camel_case(in_the_sdk(name)) for name in unsafe} <= set(request.ignoreChanges)
    assert not request.replaceOnChanges and request.protect and all(map(str.isalpha, request.ignoreChanges))


@pytest.mark.parametrize("protected", [True, False])
def test_each_data_disk_has_a_guard(run, protected):
    guards = run(disks(5, 6) | {"deletionProtection": protected}).of("DeletionGuard")
    assert [each.request.protect for each in guards if "data-disk" in each.urn] == [protected] * 2


def test_a_guest_customization_in_overrides_is_a_secret(run):
    script = {"sysprepScripts": [{"unattendXmls": [{"value": "canary"}]}]}
    changes = {"overrides": {"guestCustomizations": [{"configs": [{"syspreps": [script]}]}]}}
    inputs = run(changes).one("VirtualMachineV2").inputs
    assert "canary" in str(inputs) and "canary" not in mocks.in_clear(inputs)
    assert "canary" not in str(changes_between(fleet(), fleet(**changes))[0].reasons)


def test_overrides_can_give_an_interface_a_fixed_address(run):
    network = {"subnets": [{"extId": mocks.IMAGE_UUID}], "ipv4Configs": [{"ipAddresses": [{"value": "10.0.0.9"}]}]}
    nics = [{"nicNetworkInfo": {"virtualEthernetNicNetworkInfo": network}}]
    assert run({"overrides": {"nics": nics}}).one("VirtualMachineV2").inputs["nics"] == nics


def test_the_new_keys_reach_the_provider_as_ids(run, prism):
    prism.state.projects = {f"other-{number}": str(number) for number in range(120)} | {"ml": mocks.IMAGE_UUID}
    inputs = run({"project": "ml"}).one("VirtualMachineV2").inputs
    assert inputs["projects"] == [{"extId": mocks.IMAGE_UUID}]
    assert inputs["categories"] == [{"extId": prism.state.categories[0]["extId"]}]
    assert inputs["disks"][1] == {
        "diskAddresses": [{"busType": "SCSI", "index": 1}],
        "backingInfos": [{"vmDisks": [{"diskSizeBytes": 50 * 2**30}]}],
    }


def test_the_boot_order_is_stated(run):
    order = {"bootOrders": ["CDROM", "DISK", "NETWORK"]}
    assert run().one("VirtualMachineV2").inputs["bootConfigs"] == [{"legacyBoots": [order]}]


@pytest.mark.parametrize(
    ("changes", "said"), [({"project": "mll"}, "did you mean ml"), ({"categories": {"Env": "prod"}}, "use dev")]
)
def test_a_wrong_project_or_category_stops_the_preview(run, prism, changes, said):
    prism.state.projects["ml"] = mocks.IMAGE_UUID
    with pytest.raises(gpufleet.FleetError, match=said):
        run(changes, preview=True)


@pytest.mark.parametrize("preview", [True, False])
@pytest.mark.parametrize("by_id", [True, False])
def test_no_login_goes_to_a_prism_whose_certificate_did_not_pass(run, prism, preview, by_id):
    ids = {"prismElement": mocks.IMAGE_UUID, "subnets": [mocks.IMAGE_UUID], "image": mocks.IMAGE_UUID}
    changes = {"liveChecks": False, "gpu": None, "categories": None, **(ids if by_id else {})}
    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match="is not trusted"):
        run(changes | {"prism": {"caBundle": None}}, preview=preview, result=result)
    assert prism.requests == []
    # A preview gives the provider unknown ids, with which it calls nothing.
    assert preview or result.of("VirtualMachineV2") == []
    assert run(changes | {"prism": {"caBundle": None, "insecure": True}}, preview=preview).one("VirtualMachineV2")


@pytest.mark.parametrize(
    ("learned", "assigned", "expected"),
    [(["169.254.0.9", "10.0.0.7"], ["10.0.0.8"], "10.0.0.7"), ([], ["10.0.0.8"], "10.0.0.8"), ([], [], "")],
)
def test_the_address_is_an_output(prism, learned, assigned, expected):
    network = {
        "ipv4Infos": [{"learnedIpAddresses": [{"value": each} for each in learned]}],
        "ipv4Configs": [{"ipAddresses": [{"value": each} for each in assigned]}],
    }
    seen = []

    def program():
        args = {"prism_element": "pe-1", "subnets": ["vlan-10"], "image": NUTANIX_MACHINE["image"]}
        endpoint = {"url": prism.url, "ca_bundle": prism.ca_bundle, "credentials": login(prism)["prism"]}
        gpufleet.NutanixVm("desk", {"prism": endpoint, "allow": ["unverified-tls"], **args}).ip.apply(seen.append)

    mocks.run(program, stored={"desk": {"nics": [{"nicNetworkInfo": {"virtualEthernetNicNetworkInfo": network}}]}})
    assert seen == [expected]


@pytest.fixture
def live_vm(prism, as_in_a_real_run):
    """The UUID of a VM in Prism that is BASE, as Nutanix's client describes one."""
    kind, (image,) = "vmm.v4.ahv.config", prism.state.images
    source = {"reference": {"$objectType": f"{kind}.ImageReference", "imageExtId": image}}
    uuid, machine = prism.state.run_vm("desk", cards=1), entry(fleet(), "nutanixVms").plan.machine
    prism.state.vms[uuid] |= {
        "bootConfig": {"$objectType": f"{kind}.LegacyBoot"},
        "numSockets": machine.vcpu_sockets,
        "numCoresPerSocket": machine.vcpus_per_socket,
        "memorySizeBytes": machine.memory_gib * 2**30,
        "disks": [
            {
                "diskAddress": {"busType": "SCSI", "index": index},
                "backingInfo": {"$objectType": f"{kind}.VmDisk", "diskSizeBytes": size * 2**30, **rest},
            }
            for index, size, rest in [(1, 50, {}), (0, 40, {"dataSource": source})]
        ],
    }
    return uuid


@pytest.fixture
def preview_of_a_live_vm(run, live_vm):
    return lambda changes, images=None: run(changes, images, preview=True, ids={"desk": live_vm})


@pytest.fixture(params=[True, False], ids=["preview", "up"])
def update(request, run, live_vm):
    """Runs an edit of that VM. `declared` is the number of disks that the last run gave it."""

    def update(changes, declared=2, **options):
        stored = {"desk": {"uuid": live_vm, "diskCount": declared}}
        return run(changes, preview=request.param, ids={"desk": live_vm}, stored=stored, **options)

    return update


def test_a_preview_holds_the_file_to_the_vm_in_prism(preview_of_a_live_vm, prism):
    assert preview_of_a_live_vm({}).warnings == preview_of_a_live_vm({"memoryGib": 64, **disks(60)}).warnings == []
    other = prism.state.add_image("other")
    vgpu = {"name": "NVIDIA A40-1Q", "mode": "vgpu"}
    for changes in {"image": other}, {"bootType": "uefi"}, {"gpu": vgpu}, disks(49):
        with pytest.raises(gpufleet.FleetError, match=f"nutanixVms.desk.{next(iter(changes))}"):
            preview_of_a_live_vm(changes)
    assert "cannot change" in str(
        preview_of_a_live_vm({"image": other, "allow": ["vm-edit", "unverified-tls"]}).warnings
    )


def test_a_vm_that_was_deleted_in_prism_is_named_with_the_way_on(preview_of_a_live_vm, prism):
    prism.state.vms.clear()
    assert "pulumi state delete" in str(preview_of_a_live_vm({}).warnings)


def test_an_image_that_is_yet_to_be_made_is_another_image(preview_of_a_live_vm, prism):
    image = {"prism": access(prism), "url": "https://images.invalid/a", "checksum": "ab" * 32}
    with pytest.raises(gpufleet.FleetError, match=r"(?s)desk\.bootType.*desk\.image"):
        preview_of_a_live_vm({"image": None, "imageRef": "new", "bootType": "uefi"}, {"new": image})


def test_a_disk_that_was_attached_in_prism_stops_the_run_before_the_provider_sees_it(update):
    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match=r"SCSI disk 1 of 50 GiB.*disk-loss"):
        update({"dataDisks": None}, declared=1, result=result)
    assert result.of("VirtualMachineV2") == []
    assert update({}, declared=1).one("VirtualMachineV2")


def test_a_disk_that_the_file_drops_may_go(update):
    assert len(update({"dataDisks": None}).one("VirtualMachineV2").inputs["disks"]) == 1


@pytest.mark.parametrize("edit", [{"gpu": {"count": 2}}, {"vcpusPerSocket": 2}, {"memoryGib": 2}, {"vcpuSockets": 1}])
def test_no_edit_cuts_a_running_vms_power(update, edit, prism, live_vm):
    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match="shut its guest down first"):
        update(edit, result=result)
    assert result.of("VirtualMachineV2") == []
    prism.state.vms[live_vm]["powerState"] = "OFF"
    assert update(edit).one("VirtualMachineV2")


def test_nor_does_an_override(run, live_vm):
    known = {*POWERED_OFF_FOR, *(edit.input for edit in EDITS.values()), "cd_roms", "guest_tools"}
    assert set(PROVIDER["powers_off_for"]) <= known
    options = {"ids": {"desk": live_vm}}
    options["stored"] = run({"overrides": {"numThreadsPerCore": 1}}, **options).outputs
    run({"overrides": {"numThreadsPerCore": 1, "description": "new"}}, **options)
    with pytest.raises(gpufleet.FleetError, match="cut its power to change overrides"):
        run({"overrides": {"numThreadsPerCore": 2}}, **options)


def test_an_edit_that_leaves_the_vm_off_says_so(run, prism, live_vm):
    prism.state.vms[live_vm]["powerState"] = "OFF"
    options = {"ids": {"desk": live_vm}, "stored": {"desk": {"uuid": live_vm, "diskCount": 2}}}
    assert "the VM is off after this edit" in str(run({"vcpusPerSocket": 2}, **options).warnings)
    assert run({}, **options).warnings == []


def test_no_password_goes_through_the_provider_until_the_file_accepts_that():
    vm = {**NUTANIX_MACHINE, "prism": PRISM}
    assert problems(checked(nutanixVms={"desk": vm})[1]) == {("nutanixVms.desk.prism", "unverified-tls")}
    for accepted in {"allow": ["unverified-tls"]}, {"prism": {"insecure": True}}:
        assert not checked(nutanixVms={"desk": varied(vm, accepted)})[1].failed
