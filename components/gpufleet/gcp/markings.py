"""A VM's labels, network tags and metadata, as Compute Engine takes them."""

import re
from collections.abc import Mapping, Sequence

from gpufleet.checks.names import check_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted

_MOST_LABELS = _MOST_TAGS = 64
LARGEST_METADATA_VALUE = 256 * 1024


def resolve_labels(labels: dict[str, str], at: At, *, added: int = 0) -> dict[str, str]:
    """`added` is how many more the VM gets from whatever makes it."""
    if len(labels) > _MOST_LABELS - added:
        at.error(Rule.LABEL, f"this VM takes at most {_MOST_LABELS - added} labels; remove some")
    for key, value in labels.items():
        if not key[:1].isalpha() or not all(re.fullmatch(r"[\w-]{0,63}", t) and t == t.lower() for t in (key, value)):
            at[key].error(
                Rule.LABEL,
                f"{quoted(f'{key}: {value}')} is not a Google label; use at most 63 lower-case letters, digits, "
                "'-' and '_' on each side, and start the key with a letter",
            )
    return labels


def resolve_tags(tags: Sequence[str], at: At, *, added: int = 0) -> list[str]:
    if len(set(tags)) > _MOST_TAGS - added:
        at.error(Rule.LIMIT, f"this VM takes at most {_MOST_TAGS - added} network tags; remove some")
    return sorted({check_name(tag, at[index], longest=63) for index, tag in enumerate(tags)})


def check_metadata(metadata: Mapping[str, object], at: At) -> None:
    for key, value in metadata.items():
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", key):
            at[key].error(Rule.METADATA, "a metadata key takes at most 128 letters, digits, '-' and '_'")
        check_metadata_size(value, at[key])


def check_metadata_size(value: object, at: At) -> None:
    if isinstance(value, str) and len(value.encode()) > LARGEST_METADATA_VALUE:
        at.error(Rule.METADATA, f"Google allows {LARGEST_METADATA_VALUE // 1024} KiB; fetch the rest at boot")
