"""Which VMs count as ours, by the names that each controller gives them."""

import pytest

from gpufleet.checks.report import Report
from tests.samples import gcp_cluster, nutanix_cluster, valid

GROUP = {
    "gcpTemplates": {"t": {"gpu": {"type": "l4"}}},
    "gcpGroups": {"serve": {"templateRef": "t", "zones": ["us-central1-a"]}},
}
ON_GOOGLE, ON_NUTANIX = {"gcpClusters": {"train": gcp_cluster()}}, {"nutanixClusters": {"edge": nutanix_cluster()}}


@pytest.mark.parametrize(
    ("sections", "ours", "theirs"),
    [
        (GROUP, "serve-x7k2", "serve-x7k2p"),
        (ON_GOOGLE, "train-gpu-a-x7k2p-9bq4z", "train-gpu-2-a-x7k2p-9bq4z"),
        (ON_NUTANIX, "edge-x7k2p-9bq4z", "edge-x7k2p-9bq4z-m5n8w"),
        (ON_NUTANIX, "edge-gpu-x7k2p-9bq4z-m5n8w", "edge-gpu-x7k2p-9bq4z"),
    ],
)
def test_a_name_is_ours_only_in_the_controllers_form(sections, ours, theirs):
    entry = valid(**sections).entries[-1]
    names = [demand.vm_names for demand in entry.section.live_check.demands(entry.plan, entry.effective, Report().root)]
    assert any(ours in each for each in names) and not any(theirs in each for each in names)


@pytest.mark.parametrize("length", range(50, 64))
def test_a_name_that_cluster_api_cut_short_is_still_ours(length):
    def generated(base, suffix):
        """Upstream's rule, in internal/topology/names/names.go."""
        return f"{base}-{suffix}" if len(base) + 6 <= 63 else f"{base}-"[:58] + suffix

    pool = "p" * (length - len("train--a"))
    cluster = gcp_cluster(pools={"gpu": None, pool: {"zones": ["us-central1-a"]}})
    entry = valid(gcpClusters={"train": cluster}).entries[-1]
    names = list(entry.section.live_check.demands(entry.plan, entry.effective, Report().root))[-1].vm_names
    ours = generated(generated(f"train-{pool}-a", "x7k2p"), "9bq4z")
    assert ours in names and ours.replace("train", "other") not in names
