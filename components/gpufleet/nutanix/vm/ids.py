"""Asks Prism for the ids of a VM's names, in a Pulumi run. The provider takes only ids, and ignores a GPU's name."""

from typing import Any

import pulumi

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.placement import find_placement
from gpufleet.nutanix.prism.client import Prism, TransientError, UntrustedError
from gpufleet.nutanix.prism.lookup import Lookup, UnknownNameError
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.pulumi_internals import is_mocked
from gpufleet.values.outputs import Text
from gpufleet.values.trees import Json


def look_up_ids(plan: VmPlan, image: Text, place: Place) -> pulumi.Output[Json]:
    """The fields of the VM's `Placement`. If Prism cannot be reached, a preview warns and leaves them unknown."""
    machine = plan.machine

    def find(known: Json, at: At) -> Any:
        try:
            with Prism(PrismEndpoint(**known.pop("prism"))) as prism:
                placement = find_placement(
                    Lookup(prism, counts_cards=False), gpu=machine.gpu, categories=machine.categories, **known
                )
                # The provider sends the login with no check of its own, and it waits for these ids.
                _check_certificate(prism)
                return vars(placement)
        except CloudError as error:
            can_wait = pulumi.runtime.is_dry_run() and not isinstance(error, UnknownNameError | UntrustedError)
            (at.warn if can_wait else at.error)(Rule.LOOKUP, f"the VM's names could not be looked up: {error}")
            return pulumi.UNKNOWN

    names = {
        "element": machine.prism_element,
        "subnets": list(machine.subnets),
        "image": image,
        "project": machine.project,
    }
    found = place.checked(pulumi.Output.from_input({"prism": plan.prism.fields, **names}), find)
    # The ids are no secret, though the password that found them is.
    return pulumi.Output.unsecret(found)


def _check_certificate(prism: Prism) -> None:
    try:
        prism.check_certificate()
    except TransientError:
        # A user's unit test has no Prism to reach, and no provider that would send the login.
        if not is_mocked():
            raise
