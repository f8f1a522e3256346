"""A small, ready-made Prism Central, for tests and for trying the commands."""

import contextlib
import json
import shlex
import signal
from pathlib import Path

from sandbox.prism.api import PrismCentral
from sandbox.prism.hardware import Element
from sandbox.prism.state import Guest, State


def furnished_prism(
    folder: Path, cards_per_host: tuple[int, ...] = (2, 2, 0), guest: Guest | None = None
) -> PrismCentral:
    element = Element.with_cards("pe-1", cards_per_host)
    state = State([element], guest)
    state.add_subnet("vlan-10", element, "10.0.0.0/24")
    state.add_storage_container("default-container", element)
    state.add_image("ubuntu-2404-kube-v1.36.8")
    return PrismCentral(state, folder)


def serve_until_interrupted(folder: Path) -> None:
    prism = furnished_prism(folder / "pki")
    prism.state.run_vm("someone-elses-vm", cards=1)
    vm = {
        "prism": {"url": prism.url, "credentials": "prism", "caBundle": prism.ca_bundle},
        "prismElement": "pe-1",
        "subnets": ["vlan-10"],
        "image": "ubuntu-2404-kube-v1.36.8",
        "gpu": {"name": "Ampere 40", "count": 2},
        "allow": ["unverified-tls"],
    }
    config = {
        "gpufleet:credentials": {"prism": {"username": prism.username, "password": {"secure": "placeholder"}}},
        "gpufleet:nutanixVms": {"workstation": vm},
    }
    (stack := folder / "Pulumi.prism.yaml").write_text(json.dumps({"config": config}, indent=2))
    print(f"Serving {prism.url}. In another shell, try:")
    print(f"  export NUTANIX_PASSWORD={shlex.quote(prism.password)}")
    print(f"  gpufleet gpus nutanix {stack}\n  gpufleet check --live {stack}")
    with contextlib.closing(prism), contextlib.suppress(KeyboardInterrupt):
        signal.pause()
