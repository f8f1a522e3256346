"""Hardware, as the clustermgmt API shows it."""

from sandbox.prism.hardware import A40, A40_1Q, Document, Element, new_id

_CONFIG = "clustermgmt.v4.config"
_PRISM_CENTRAL = new_id()


def clusters(elements: list[Element]) -> list[Document]:
    listed = [
        (_PRISM_CENTRAL, "central", "PRISM_CENTRAL"),
        *((element.id, element.name, "AOS") for element in elements),
    ]
    return [
        {"$objectType": f"{_CONFIG}.Cluster", "extId": ext_id, "name": name, "config": {"clusterFunction": [function]}}
        for ext_id, name, function in listed
    ]


def hosts(element: Element) -> list[Document]:
    return [
        {
            "$objectType": f"{_CONFIG}.Host",
            "extId": host.id,
            "hostName": host.name,
            "cluster": {"uuid": element.id, "name": element.name},
            "gpuList": [A40.name] * len(host.cards) or [""],
        }
        for host in element.hosts
    ]


def physical_gpu_profiles(element: Element) -> list[Document]:
    rows = _row_for_each_card(element)
    if not element.lists_each_model_once or not rows:
        return rows
    holders = [vm for row in rows for vm in row["allocatedVmExtIds"]]
    left = sum(row["physicalGpuConfig"]["assignable"] for row in rows)
    config = rows[-1]["physicalGpuConfig"] | {"assignable": left, "isInUse": not left}
    return [rows[-1] | {"allocatedVmExtIds": holders, "physicalGpuConfig": config}]


def _row_for_each_card(element: Element) -> list[Document]:
    return [
        {
            "$objectType": f"{_CONFIG}.PhysicalGpuProfile",
            "allocatedVmExtIds": card.holders if card.profile is A40 else [],
            "physicalGpuConfig": {
                "type": "PASSTHROUGH_COMPUTE",
                "mode": {None: "UNUSED", A40: "USED_FOR_PASSTHROUGH", A40_1Q: "USED_FOR_VIRTUAL"}[card.profile],
                "deviceId": A40.device_id,
                "deviceName": A40.name,
                "vendorName": "kNvidia",
                "isInUse": bool(card.holders),
                "assignable": card.room_for(A40),
                "sbdf": f"0000:{card.bus:02x}:00",
            },
        }
        for card in element.cards
    ]


def virtual_gpu_profiles(element: Element) -> list[Document]:
    room = sum(card.room_for(A40_1Q) for card in element.cards)
    profile = {
        "$objectType": f"{_CONFIG}.VirtualGpuProfile",
        "allocatedVmExtIds": [vm for card in element.cards if card.profile is A40_1Q for vm in card.holders],
        "virtualGpuConfig": {
            "type": "VIRTUAL",
            "deviceId": A40_1Q.device_id,
            "deviceName": A40_1Q.name,
            "vendorName": "kNvidia",
            "isInUse": not room,
            "assignable": room,
            "maxInstancesPerVm": A40_1Q.per_vm,
        },
    }
    return [profile] if element.cards else []
