"""Editions: sets of defaults that an entry opts into, so that upgrading gpufleet by itself rolls no node.

`editions.toml` holds the values and the reasons. Code asks an `Edition` for a default by name.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

_FIRST = 1


class EntryArgs(TypedDict):
    """What every entry of a stack takes."""

    edition: NotRequired[int]
    """The set of defaults to use. New entries should take the newest, which is 2. Default: 1, with a warning."""


@dataclass(frozen=True)
class Edition:
    number: int
    gpu_operator_chart: str
    calico_chart: str
    driver_version: str
    cloud_controller_tags: Mapping[str, str]
    autoscaler_tags: Mapping[str, str]
    disk_driver_tags: Mapping[str, str]
    vm_image: str
    vm_image_with_driver: str
    driver_installer: str
    driver_installer_for_old_workstations: str
    refuses_likely_failures: bool
    driver_for_each_system: bool
    upgrades_drivers_in_place: bool
    sharing_config_for_each_pool: bool
    limits_shared_accounts: bool
    joins_through_internal_endpoint: bool
    internal_endpoint_is_global: bool
    control_plane_avoids_ai_zones: bool
    replaces_carens_autoscaler: bool
    upgrades_coredns: bool
    encrypts_secrets: bool
    repairs_every_pool: bool
    null_unsets: bool
    hashes_patched_secrets: bool
    protects_vms: bool
    pins_driver_installer: bool
    imports_images_itself: bool
    states_boot_order: bool
    node_boot_type: str
    gpu_node_size: Mapping[str, Any]


@dataclass(frozen=True)
class ChangedDefault:
    name: str
    values: Mapping[str, Any]
    """By the edition from which each value holds."""
    sections: Sequence[str]
    what: str
    why: str
    rolls: str

    def value_in(self, number: int) -> Any:
        return self.values[max((since for since in self.values if int(since) <= number), key=int)]


def newest_edition() -> int:
    return int(_data()["newest"])


def changed_defaults() -> list[ChangedDefault]:
    return [ChangedDefault(**change) for change in _data()["changes"]]


@cache
def edition_numbered(number: int) -> Edition:
    values: dict[str, Any] = {}
    for since in range(_FIRST, number + 1):
        values |= _data()["pins"].get(str(since), {})
    return Edition(number, **values, **{change.name: change.value_in(number) for change in changed_defaults()})


def edition_number(args: EntryArgs) -> int:
    return args.get("edition", _FIRST)


def resolve_edition(args: EntryArgs, at: At) -> Edition:
    newest = newest_edition()
    if "edition" not in args:
        at.edition.warn(
            Rule.EDITION,
            f"this uses the defaults of edition {_FIRST}, and edition {newest} has better ones; "
            f"set `edition: {newest}` once `gpufleet diff` has shown what that rolls, or `edition: {_FIRST}` to stay",
        )
    return edition_numbered(at.edition.within(edition_number(args), _FIRST, newest))


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
