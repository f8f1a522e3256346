"""A group's autohealing: the probe, and the firewall rule that lets it through."""

import re
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.group.args import GroupHealthCheckArgs
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.values.outputs import TextInput
from gpufleet.values.wording import listing, quoted

PROBE_RANGES = ("35.191.0.0/16", "130.211.0.0/22")


@dataclass(frozen=True)
class HealthCheck:
    port: int
    path: str | None
    initial_delay_seconds: int
    network_to_open: TextInput | None


def resolve_health_check(args: GroupHealthCheckArgs, template: TemplatePlan | None, at: At) -> HealthCheck:
    path = args.get("path")
    if path is not None and not re.fullmatch(r"/[!-~]{0,1023}", path):
        at.path.error(Rule.HEALTH_CHECK, f"{quoted(path)} is not a path; write it like /healthz")
    delay = args.get("initial_delay_seconds", 1800 if template and template.installs_driver else 600)
    network = template.network if template else None
    opens = args.get("open_firewall")
    if network is None and opens is not False:
        (at.open_firewall.error if opens else at.open_firewall.warn)(
            Rule.HEALTH_CHECK,
            "the VMs' network is not known, so its firewall cannot be opened, and a VM that the probes cannot reach "
            f"is recreated again and again; set the template's `network`, or admit {listing(PROBE_RANGES, 'and')} "
            "yourself and set this to false",
        )
    return HealthCheck(
        port=at.port.within(args["port"], 1, 65535),
        path=path,
        initial_delay_seconds=at.initial_delay_seconds.within(delay, 0, 3600),
        network_to_open=None if opens is False else network,
    )
