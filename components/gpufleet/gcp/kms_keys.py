"""Customer-managed keys for disks."""

import re

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import Text
from gpufleet.values.wording import quoted

_KEY = re.compile(
    r"projects/[-\w.:]{1,100}/locations/[-a-z0-9]{1,40}/keyRings/[-\w]{1,63}/cryptoKeys/[-\w]{1,63}", re.A
)


def kms_key_path(text: str, at: At) -> str:
    """The key as Google stores it, without the API's address or a version that was copied along with it."""
    path = re.sub(r"^(https:)?//cloudkms\.googleapis\.com/(v1/)?|/cryptoKeyVersions/[0-9]+$", "", text.strip())
    if not _KEY.fullmatch(path):
        message = f"{quoted(text)} is not a key; write projects/P/locations/L/keyRings/R/cryptoKeys/K"
        at.reject(Rule.KMS_KEY, message)
    return path


def check_key_serves(key: Text | None, region: str | None, at: At) -> None:
    """A global or multi-regional key is let through: only a region's name ends in a number after a hyphen."""

    def check(path: str, at: At) -> None:
        if (home := re.search(r"/locations/([a-z]+-[a-z]+[0-9]+)/", path)) and home[1] != region:
            at.error(Rule.KMS_KEY, f"a key in {home[1]} cannot encrypt disks in {region}; use one from there")

    if key is not None and region:
        at.checked(key, check)
