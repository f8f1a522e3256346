"""A Helm chart, with the user's version, repository and values over ours."""

import functools
import operator
import re
from dataclasses import dataclass

from gpufleet.capi.args import ChartArgs
from gpufleet.checks.losses import FREE, How, losses
from gpufleet.checks.plain_secrets import warn_of_plain_secrets
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.values.trees import Json, merged
from gpufleet.values.wording import flow_style, listing, quoted

_LONGEST_VALUES = 256 * 1024
# The GPU Operator's rules work out whether other tolerations still cover each pool's taints.
_JUDGED_BY_THEIR_EFFECT = {"tolerations": FREE}
# A password may hold a slash, so after a colon an @ is refused even in what looks like the path.
_REPOSITORY = re.compile(r"(https?|oci)://([^\s@/:]+(/\S*)?|([^\s@/:]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[^\s@]*)?)")


@dataclass(frozen=True)
class Chart:
    name: str
    namespace: str
    repo_url: str
    version: str
    values: Json
    release: str | None = None
    """Its name in Helm, if that is not the chart's."""


def resolve_chart(default: Chart, args: ChartArgs, waivers: Waivers, at: At) -> Chart | None:
    if not args.get("enabled", True):
        return None
    repo_url, version = args.get("repo_url", default.repo_url), args.get("version", default.version)
    values = merged(default.values, args.get("values", {}))
    chart = Chart(default.name, default.namespace, repo_url, version, values)
    check_chart(chart, at, example_version=default.version)
    for loss in losses(default.values, values, _JUDGED_BY_THEIR_EFFECT) if "values" in args else ():
        # Changing a single value is what this key is for, but a list or a null takes ours with it unseen.
        if loss.how is How.RESHAPED or isinstance(loss.ours, dict | list):
            loss_at = functools.reduce(operator.getitem, loss.path, at.values)
            advice = {How.REMOVED: "remove this null", How.RESHAPED: "write it that way"}.get(loss.how)
            advice = advice or f"add {listing(map(flow_style, loss.ours), 'and')} to it"
            waivers.doubt(loss_at, Rule.CHART_VALUES, f"{loss}; {advice}")
    return chart


def check_chart(chart: Chart, at: At, *, example_version: str) -> None:
    repo_url, version, values = chart.repo_url, chart.version, chart.values
    if not _REPOSITORY.fullmatch(re.sub(r"@sha256:[0-9a-f]{64}$", "", repo_url)):
        at.repo_url.error(Rule.URL, "expected an https:// or oci:// URL, with no user name or password in it")
    if not re.fullmatch(r"v?[0-9]+\.[0-9]+\.[0-9]+[\w.+-]*", version):
        at.version.error(Rule.VERSION, f"{quoted(version)} is not an exact version; write it like {example_version}")
    if len(str(values)) > _LONGEST_VALUES:
        at.values.error(Rule.LIMIT, f"chart values may take {_LONGEST_VALUES // 1024} KiB; shorten them")
    else:
        warn_of_plain_secrets(values, at.values, "most charts can name a Secret in its place")
