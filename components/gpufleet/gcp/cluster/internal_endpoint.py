"""What an internal load balancer needs before a management cluster can reach it, and a second VM can join it."""

import ipaddress
from collections.abc import Sequence

from gpufleet.capi.objects import Find
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.network import Vpc
from gpufleet.gcp.cluster.nodes import ControlPlane
from gpufleet.values.trees import Json, digest, list_at, merged, value_at
from gpufleet.values.wording import quoted

# An internal load balancer passes traffic through, so it cannot map 443 to the API server's port.
API_PORT = 6443
_MOST_RULES = 50
_SCRIPT_PATH = "/etc/gpufleet/join-through-load-balancer.sh"
# Rules of the kernel's own protocol survive a reload of systemd-networkd, which removes other rules than its own.
_SCRIPT = """\
#!/bin/sh
# Google's guest agent makes the load balancer's address local to each backend, so a VM that is still joining would
# call itself. Between `start` and `stop`, its calls go to the load balancer, whose own calls to it are dropped.
set -eu
config=/run/kubeadm/kubeadm-join-config.yaml
[ -f "$config" ] || exit 0
address=$(sed -n 's/^ *apiServerEndpoint: *\\([0-9.]*\\):.*/\\1/p' "$config")
if [ "$1" = start ]; then
  ip rule add preference 1 iif lo to "$address" lookup main protocol kernel
  ip rule add preference 2 to "$address" blackhole protocol kernel
  ip rule add preference 3 lookup local protocol kernel
  ip rule delete preference 0
else
  ip rule add preference 0 lookup local protocol kernel
  for preference in 3 2 1; do ip rule delete preference "$preference"; done
fi
"""


def with_join_steps(control_plane: Json) -> Json:
    """Added after patches, whose lists would replace ours. A `start` with no `stop` would drop the API's traffic."""
    files, before, after = (
        list_at(control_plane, f"spec.kubeadmConfigSpec.{key}")
        for key in ("files", "preKubeadmCommands", "postKubeadmCommands")
    )
    steps = {
        "files": [*files, {"path": _SCRIPT_PATH, "permissions": "0755", "content": _SCRIPT}],
        "preKubeadmCommands": [*before, f"{_SCRIPT_PATH} start"],
        "postKubeadmCommands": [f"{_SCRIPT_PATH} stop", *after],
    }
    return dict(merged(control_plane, {"spec": {"kubeadmConfigSpec": steps}}))


def resolve_api_sources(
    written: Sequence[str], plane: ControlPlane, vpc: Vpc, settings: ClusterSettings, at: At
) -> list[str]:
    """The ranges that the firewall lets in to the API server."""
    if not plane.internal:
        if written:
            at.error(
                Rule.NETWORK,
                "a public endpoint is a proxy, which a firewall cannot restrict; remove this, "
                "or set `controlPlane.endpointAccess` to internal",
            )
        return []
    if len(written) > _MOST_RULES:
        at.error(Rule.LIMIT, f"CAPG makes at most {_MOST_RULES} firewall rules; use fewer, wider ranges")
    _check_reachable(plane, vpc, settings, at.entry.control_plane.endpoint_access, has_sources=bool(written))
    return sorted({_ipv4_range(text, at[index]) for index, text in enumerate(written)})


def firewall_rules(cluster: str, sources: Sequence[str]) -> list[Json]:
    """One rule for each range, named after it: CAPG creates a missing rule, and never updates one."""
    return [
        {
            "name": f"{cluster}-api-{digest(source)}",
            "direction": "Ingress",
            "priority": 1000,
            "sourceRanges": [source],
            "targetTags": [f"{cluster}-control-plane"],
            "allowed": [{"IPProtocol": "TCP", "ports": [str(API_PORT)]}],
        }
        for source in sources
    ]


def check_closed_ranges(infrastructure: Json, find: Find, at: At) -> None:
    """Refuses to drop a range whose firewall rule is still live.

    CAPG forgets a rule that leaves its list, so the range would stay open, and the network could not be deleted.
    """
    name, namespace = (infrastructure["metadata"][key] for key in ("name", "namespace"))
    path = "spec.network.firewall.firewallRules"
    kept = [value_at(rule, "name") for rule in list_at(infrastructure, path)]
    rules = list_at(find("GCPCluster", name), path)
    # From the end, so that each command's index still holds once the commands before it have run.
    for index, rule in reversed(list(enumerate(rules))):
        if str(value_at(rule, "name")).startswith(f"{name}-api-") and rule["name"] not in kept:
            removal = f"""[{{"op": "remove", "path": "/{path.replace(".", "/")}/{index}"}}]"""
            at.network.api_from.error(
                Rule.OPEN_RANGE,
                f"CAPG never deletes a rule, so {', '.join(map(str, list_at(rule, 'sourceRanges')))} would stay open; "
                f"close it first: kubectl -n {namespace} patch gcpcluster {name} "
                f"--field-manager=gpufleet --type=json -p '{removal}' && "
                f"gcloud compute firewall-rules delete {rule['name']} --project={infrastructure['spec']['project']}",
            )


def _check_reachable(plane: ControlPlane, vpc: Vpc, settings: ClusterSettings, at: At, *, has_sources: bool) -> None:
    """Reports an endpoint that the management cluster probably cannot reach.

    That is never certain, since someone may have joined the networks or opened the firewall by hand.
    """
    waivers = plane.machine.waivers
    if vpc.is_new:
        waivers.doubt(
            at,
            Rule.ENDPOINT_ACCESS,
            "nothing is connected to a new network, so the management cluster cannot reach an internal endpoint in "
            "it; set `network.name` to one that it can reach, or use public",
        )
    elif not has_sources:
        waivers.doubt(
            at,
            Rule.ENDPOINT_ACCESS,
            f"CAPG's firewall rules do not let the management cluster in on {API_PORT}; "
            "list its range in `network.apiFrom`",
        )
    if not settings.edition.internal_endpoint_is_global:
        at.warn(
            Rule.ENDPOINT_ACCESS, "this endpoint answers only its own region, so the management cluster must run there"
        )
    if not settings.edition.joins_through_internal_endpoint:
        at.warn(
            Rule.INTERNAL_JOIN,
            "a VM behind an internal endpoint answers its own calls, so a second control-plane machine cannot join, "
            "and no upgrade can finish; `edition: 2` mends that",
        )


def _ipv4_range(text: str, at: At) -> str:
    try:
        written = ipaddress.IPv4Interface(text.strip())
    except ValueError:
        at.error(Rule.CIDR, f"{quoted(text)} is not an IPv4 range; write it like 10.10.0.0/20")
        return ""
    if written.ip != written.network.network_address:
        at.error(Rule.CIDR, f"{written} does not start its range; write {written.network}, or {written.ip}/32")
    return str(written.network)
