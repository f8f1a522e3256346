"""What an internal load balancer needs before a management cluster can reach it, and a second VM can join it."""

from collections.abc import Sequence

from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.firewall import API_PORT, resolve_sources
from gpufleet.gcp.cluster.network import Vpc
from gpufleet.gcp.cluster.nodes import ControlPlane
from gpufleet.values.trees import Json, list_at, merged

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
    if not settings.is_adopted:
        _check_reachable(plane, vpc, at.entry.control_plane.endpoint_access, has_sources=bool(written))
    return resolve_sources(written, at)


def _check_reachable(plane: ControlPlane, vpc: Vpc, at: At, *, has_sources: bool) -> None:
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
    elif not has_sources and not vpc.host_project:
        waivers.doubt(
            at,
            Rule.ENDPOINT_ACCESS,
            f"CAPG's firewall rules do not let the management cluster in on {API_PORT}; "
            "list its range in `network.apiFrom`",
        )
