"""References to other Compute Engine resources, each a bare name or a link."""

import re

from gpufleet.inputs.later import TextInput
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted


def check_link(link: TextInput, collection: str, region: str | None, at: At) -> None:
    """`region` is where the resource will be used, if that is known."""
    scope = rf"(\S+/)?(global|regions/(?P<region>[-\w]+))/{collection}/"

    def check(text: str, at: At) -> None:
        if not (match := re.fullmatch(rf"({scope})?[a-z][-a-z0-9]{{0,62}}(\?\S+)?", text)):
            at.error("link", f"{quoted(text)} is not a name or a link; write NAME, or a link with /{collection}/")
        elif region and match["region"] not in (None, region):
            at.error("link", f"{text.rpartition('/')[2]} is in {match['region']}, not {region}; use one from there")

    at.checked(link, check)
