"""Keeps a new driver installer back from a live template, since any change to it would recreate its group's VMs.

The installer is in the template's metadata, beside what the user wrote there. The component stores a digest of the
user's part. For as long as the file gives that same digest, Pulumi ignores the metadata. A template that is replaced
for any other reason gets today's installer.
"""

import json

import pulumi

from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.gcp.template.boot import without_installer
from gpufleet.pulumi_internals import block_on, may_read_what_is_live, stored_outputs, value_of
from gpufleet.values.outputs import as_output
from gpufleet.values.trees import Json, digest

STORED_DIGEST = "usersMetadata"
"""The output of a template's component that holds the digest. It is kept for this module alone."""
_SCRIPT = "startup-script"


def digest_of_users_part(metadata: Json | None) -> str:
    """Returns the digest of a template's metadata, apart from our installer."""
    # The provider stores every value as text.
    written = {key: each if isinstance(each, str) else json.dumps(each) for key, each in (metadata or {}).items()}
    return digest({key: without_installer(text) if key == _SCRIPT else text for key, text in written.items()})


def may_keep_metadata(component: pulumi.ComponentResource, wanted: Json) -> bool:
    """Whether the user's part is as the last run left it, or no run has recorded it yet."""
    stored = stored_outputs(component, [STORED_DIGEST]).get(STORED_DIGEST)
    return not stored or stored == block_on(value_of(as_output(wanted).apply(digest_of_users_part)))


def checked_for_edits(live: "pulumi.Output[Json | None]", wanted: Json, place: Place) -> "pulumi.Output[None]":
    """Refuses an edit to metadata that was ignored, which happens only in the first run that records a digest."""

    def compare(both: Json, at: At) -> None:
        if both["live"] is None and not may_read_what_is_live():
            return
        if digest_of_users_part(both["live"]) != digest_of_users_part(both["wanted"]):
            at.error(
                Rule.UPGRADE,
                "this is the first run of a new gpufleet, which replaces no VM unasked, and the template differs from "
                "the file in `metadata`, `startupScript` or `installDriver`; run once without that edit",
            )
        elif both["live"].get(_SCRIPT) != both["wanted"].get(_SCRIPT):
            pulumi.log.info(
                f"kept back from {'.'.join(map(str, place.path))}: it has an earlier driver installer; "
                f"the next edit that replaces the template takes today's [{Rule.KEPT_BACK}]"
            )

    return place.checked(pulumi.Output.all(live=live, wanted=wanted), compare)
