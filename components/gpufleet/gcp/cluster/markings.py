"""A node's own labels, network tags and metadata, beside those that CAPG gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.checks.plain_secrets import warn_of_plain_secrets
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.gcp.markings import LARGEST_METADATA_VALUE, check_metadata, resolve_labels, resolve_tags
from gpufleet.values.trees import Json

# CAPG gives a VM two labels and two tags: one for its cluster, and one for its role.
_CAPGS = 2


@dataclass(frozen=True)
class Markings:
    labels: Mapping[str, str]
    tags: Sequence[str]
    metadata: Mapping[str, str]

    @property
    def manifest(self) -> Json:
        return {
            "additionalLabels": dict(self.labels),
            "additionalNetworkTags": list(self.tags),
            "additionalMetadata": [{"key": key, "value": value} for key, value in sorted(self.metadata.items())],
        }


def resolve_markings(args: GcpMachineArgs, cluster: str, at: At) -> Markings:
    labels, tags, metadata = args.get("cloud_labels", {}), args.get("tags", []), args.get("metadata", {})
    for key in (key for key in labels if key.startswith("capg-")):
        at.cloud_labels[key].error(Rule.LABEL, "CAPG marks its VMs with labels that start so; use another key")
    for index, tag in enumerate(tags):
        if tag in (cluster, f"{cluster}-node", f"{cluster}-control-plane"):
            at.tags[index].error(Rule.NAME, f"CAPG sets {tag} itself, and the firewall goes by it; remove it")
    check_metadata(metadata, at.metadata)
    for key in sorted(metadata.keys() & {"user-data", "user-data-encoding"}):
        at.metadata[key].error(
            Rule.METADATA, "this holds what makes the node join; add commands with a KubeadmConfigTemplate patch"
        )
    # A VM's metadata holds twice the largest value, and the user data may need one half.
    if (
        len(metadata) > 1
        and sum(len((key + value).encode()) for key, value in metadata.items()) > LARGEST_METADATA_VALUE
    ):
        at.metadata.error(Rule.METADATA, f"together these may take {LARGEST_METADATA_VALUE // 1024} KiB; shorten them")
    warn_of_plain_secrets(metadata, at.metadata, "any Pod on the node can read it too, so use Secret Manager")
    return Markings(
        resolve_labels(labels, at.cloud_labels, added=_CAPGS), resolve_tags(tags, at.tags, added=_CAPGS), metadata
    )
