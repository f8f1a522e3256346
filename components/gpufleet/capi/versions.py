"""Which versions of Kubernetes a cluster can run.

The dates come from `pins.toml` and not from the clock, so that `check` gives the same answer on every day.
"""

from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.checks.names import Version, parse_version
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.pins import pins

# No minor version of Kubernetes has had more than 20 patch releases since 1.19.
_MOST_PATCHES = 20


def supported_version(text: str, provider: Infrastructure, at: At) -> Version | None:
    """Parses a cluster's version, and reports one that Cluster API cannot run or that gets no more fixes."""
    if not (version := parse_version(text, at)):
        return None
    cluster_apis = [pins().cluster_api_releases[minor] for minor in provider.cluster_api_minors]
    oldest = cluster_apis[0].oldest_kubernetes
    newest = cluster_apis[-1].newest_kubernetes
    if version.minor < oldest:
        at.error(Rule.VERSION, f"Cluster API cannot run {version}; use 1.{oldest} to 1.{newest}")
    elif version.minor > newest:
        at.warn(
            Rule.VERSION,
            f"{version} is newer than 1.{newest}, the last that {provider.name} is known to run; check that it can",
        )
    elif _has_ended(version):
        ended = pins().kubernetes_releases[version.minor].end_of_life
        advice = "upgrade it, one minor version at a time"
        if not cluster_apis[-1].runs(version.minor):
            last = [release.version for release in cluster_apis if release.runs(version.minor)][-1]
            advice += f", before the management cluster goes past Cluster API {last.rpartition('.')[0]}"
        at.warn(Rule.VERSION, f"Kubernetes 1.{version.minor} has had no security fixes since {ended}; {advice}")
    return version


def check_released(version: Version | None, waivers: Waivers, at: At, *, is_downloaded: bool) -> None:
    """Reports a patch release that does not exist, for which a node would find no package and no image.

    `is_downloaded` is true if nodes install Kubernetes at boot. Otherwise someone has built an image of this version,
    so a release that is merely newer than our facts is not in doubt.
    """
    release = pins().kubernetes_releases.get(version.minor) if version else None
    if not version or not release or version.patch <= release.newest_patch:
        return
    newest = f"v1.{version.minor}.{release.newest_patch}"
    if _has_ended(version) or version.patch > _MOST_PATCHES:
        waivers.doubt(
            at, Rule.UNRELEASED_VERSION, f"there is no Kubernetes {version}, so no node would join; use {newest}"
        )
    elif is_downloaded:
        at.warn(
            Rule.UNRELEASED_VERSION,
            f"on {pins().as_of} the newest release was {newest}; make sure that {version} exists, or no node will join",
        )


def _has_ended(version: Version) -> bool:
    return pins().kubernetes_releases[version.minor].end_of_life < pins().as_of
