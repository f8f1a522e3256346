"""References to other Compute Engine resources, each a bare name or a link."""

import re

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import TextInput
from gpufleet.values.wording import quoted


def check_link(link: TextInput, collection: str, region: str | None, at: At) -> None:
    """Checks a resource's name or self link. `region` is where the resource will be used, if that is known."""
    scope = rf"(\S+/)?(global|regions/(?P<region>[-\w]+))/{collection}/"

    def check(text: str, at: At) -> None:
        if not (match := re.fullmatch(rf"({scope})?[a-z][-a-z0-9]{{0,62}}(\?\S+)?", text)):
            at.error(Rule.LINK, f"{quoted(text)} is not a name or a link; write NAME, or a link with /{collection}/")
        elif region and match["region"] not in (None, region):
            at.error(Rule.LINK, f"{text.rpartition('/')[2]} is in {match['region']}, not {region}; use one from there")

    at.checked(link, check)


def is_bare(link: object) -> bool:
    return isinstance(link, str) and "/" not in link


def project_in(link: str) -> str | None:
    return found[1] if (found := re.search(r"projects/([^/]+)/", link)) else None


def network_subject(network: str, project: str) -> str:
    """How claims name a network, given as a name in `project` or as a link."""
    return f"the network {network.rpartition('/')[2]} in project {project_in(network) or project}"
