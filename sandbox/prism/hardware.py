"""Hosts and cards, and which VM holds which."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Document = dict[str, Any]


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True)
class Profile:
    name: str
    device_id: int
    per_card: int = 1
    per_vm: int | None = None


# The device ids are those in EKS Anywhere's test fixtures.
A40 = Profile("Ampere 40", 8757)
A40_1Q = Profile("NVIDIA A40-1Q", 557, per_card=32, per_vm=16)


@dataclass
class Card:
    bus: int
    profile: Profile | None = None
    holders: list[str] = field(default_factory=list)

    def room_for(self, profile: Profile) -> int:
        """A card serves one profile at a time."""
        return profile.per_card - len(self.holders) if self.profile in (None, profile) else 0


@dataclass
class Host:
    name: str
    cards: list[Card]
    id: str = field(default_factory=new_id)


@dataclass
class Element:
    name: str
    hosts: list[Host]
    id: str = field(default_factory=new_id)
    refuses_gpu_calls: bool = False
    """As one does that runs ESXi."""
    lists_each_model_once: bool = False
    """Nutanix's clients leave open whether a physical profile stands for one card or for a model."""

    @classmethod
    def with_cards(cls, name: str, cards_per_host: Sequence[int]) -> "Element":
        hosts = [
            Host(f"{name}-host-{number}", [Card(0x17 + slot) for slot in range(count)])
            for number, count in enumerate(cards_per_host, 1)
        ]
        return cls(name, hosts)

    @property
    def cards(self) -> list[Card]:
        return [card for host in self.hosts for card in host.cards]

    def power_on(self, vm: Document) -> bool:
        """Cards are bound at power-on, all on one host."""
        gpus = vm.get("gpus", [])
        for host in self.hosts:
            if all(self._bind(host, gpu, vm["extId"]) for gpu in gpus):
                vm.update(powerState="ON", host={"extId": host.id})
                return True
            self.power_off(vm)
        return False

    def power_off(self, vm: Document) -> None:
        for card in self.cards:
            card.holders = [holder for holder in card.holders if holder != vm["extId"]]
            card.profile = card.profile if card.holders else None
        vm.update(powerState="OFF", host=None)

    def _bind(self, host: Host, gpu: Document, vm_id: str) -> bool:
        profile = A40_1Q if gpu["mode"] == "VIRTUAL" else A40
        card = next((card for card in host.cards if card.room_for(profile)), None)
        if card is None or gpu["deviceId"] != profile.device_id:
            return False
        card.profile = profile
        card.holders.append(vm_id)
        gpu.update(name=profile.name, pciAddress={"segment": 0, "bus": card.bus, "device": 0, "func": 0})
        return True
