"""The firewall rules that let chosen ranges in. CAPG creates a missing rule, and never updates or deletes one."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.baseline import Find
from gpufleet.capi.objects import Manifests
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.addresses import ipv4_range
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.network import Vpc
from gpufleet.values.trees import Json, digest, list_at, value_at

# An internal load balancer passes traffic through, so it cannot map 443 to the API server's port.
API_PORT = 6443
_SSH_PORT = 22
_MOST_RULES = 50
_RULES = "spec.network.firewall.firewallRules"
# Where the tunnels of Google's Identity-Aware Proxy come from.
_IAP = ipaddress.IPv4Network("35.235.240.0/20")


@dataclass(frozen=True)
class Firewall:
    api_sources: Sequence[str]
    ssh_sources: Sequence[str]

    def rules(self, cluster: str) -> list[Json]:
        """One for each range, and named after it, so that a changed range is a new rule."""
        openings = (
            ("api", self.api_sources, API_PORT, ["control-plane"]),
            ("ssh", self.ssh_sources, _SSH_PORT, ["control-plane", "node"]),
        )
        return [
            {
                "name": f"{cluster}-{purpose}-{digest(source)}",
                "direction": "Ingress",
                "priority": 1000,
                "sourceRanges": [source],
                "targetTags": [f"{cluster}-{role}" for role in roles],
                "allowed": [{"IPProtocol": "TCP", "ports": [str(port)]}],
            }
            for purpose, sources, port, roles in openings
            for source in sources
        ]


def resolve_firewall(
    api_sources: Sequence[str], ssh_from: Sequence[str], vpc: Vpc, settings: ClusterSettings, at: At
) -> Firewall:
    ssh_sources = resolve_sources(ssh_from, at.ssh_from)
    if len(api_sources) + len(ssh_sources) > _MOST_RULES:
        (at.ssh_from if ssh_sources else at.api_from).error(
            Rule.LIMIT, f"CAPG makes at most {_MOST_RULES} firewall rules; use fewer, wider ranges"
        )
    for source in map(ipaddress.IPv4Network, ssh_sources):
        if not source.prefixlen:
            at.ssh_from.warn(Rule.SSH_USER, f"this opens SSH to every address; list your own ranges, or IAP's {_IAP}")
        elif source.is_global and not source.overlaps(_IAP) and not vpc.public_ips:
            at.ssh_from.warn(
                Rule.SSH_USER, f"the nodes have no public address for {source} to call; use IAP's range, {_IAP}"
            )
    if settings.ssh_users and vpc.is_new and not ssh_from:
        at.entry.ssh_users.warn(
            Rule.SSH_USER, f"a new network lets no SSH in; set `network.sshFrom`, such as to IAP's [{_IAP}]"
        )
    return Firewall(api_sources, ssh_sources)


def resolve_sources(written: Sequence[str], at: At) -> list[str]:
    ranges = (ipv4_range(text, at[index]) for index, text in enumerate(written))
    return sorted({str(each) for each in ranges if each})


def check_closed_ranges(cluster: Manifests, find: Find, at: At) -> None:
    """Refuses to drop a range whose firewall rule is still live.

    CAPG forgets a rule that leaves its list, so the range would stay open, and the network could not be deleted.
    """
    (infrastructure,) = (item.body for item in cluster.objects if item.kind == "GCPCluster")
    name, namespace = (infrastructure["metadata"][key] for key in ("name", "namespace"))
    kept = [value_at(rule, "name") for rule in list_at(infrastructure, _RULES)]
    # Rules are named after the Cluster. An adopted GCPCluster may have another name.
    keys = {f"{cluster.settings.name}-api": at.network.api_from, f"{cluster.settings.name}-ssh": at.network.ssh_from}
    # From the end, so that each command's index still holds once the commands before it have run.
    for index, rule in reversed(list(enumerate(list_at(find("GCPCluster", name), _RULES)))):
        if (key_at := keys.get(str(value_at(rule, "name")).rpartition("-")[0])) and rule["name"] not in kept:
            removal = f"""[{{"op": "remove", "path": "/{_RULES.replace(".", "/")}/{index}"}}]"""
            key_at.error(
                Rule.OPEN_RANGE,
                f"CAPG never deletes a rule, so {', '.join(map(str, list_at(rule, 'sourceRanges')))} would stay open; "
                f"close it first: kubectl -n {namespace} patch gcpcluster {name} "
                f"--field-manager=gpufleet --type=json -p '{removal}' && "
                f"gcloud compute firewall-rules delete {rule['name']} --project={infrastructure['spec']['project']}",
            )
