"""Limits and lists from both sides: the last value that passes, and the first that does not."""

import pytest

from tests.samples import checked, problems


def template_errors(**keys):
    return {rule for _, rule in problems(checked(gcpTemplates={"t": keys})[1])}


# These are from Google's pages on custom machine types and on the G2 series.
@pytest.mark.parametrize(
    ("passes", "fails"),
    [
        ("g2-custom-4-16384", "g2-custom-4-15360"),
        ("g2-custom-4-32768", "g2-custom-4-33792"),
        ("g2-custom-4-17408", "g2-custom-4-16640"),
        ("g2-custom-8-32768", "g2-custom-8-32768-ext"),
        ("custom-1-1024", "custom-3-3072"),
        ("custom-96-98304", "custom-98-100352"),
        ("custom-10-9216", "custom-10-8960"),
        ("custom-2-13312", "custom-2-13568"),
        ("custom-2-638976-ext", "custom-2-639232-ext"),
    ],
)
def test_a_custom_shape(passes, fails):
    assert (template_errors(machineType=passes), template_errors(machineType=fails)) == (set(), {"custom-shape"})


def test_the_advice_on_a_custom_shape_gives_its_range():
    _, report = checked(gcpTemplates={"t": {"machineType": "g2-custom-4-1024"}})
    assert any("use 16384 to 32768 MB" in each.message for each in report.problems)


def test_the_smallest_extra_disk():
    def errors(size):
        return template_errors(machineType="n1-standard-4", extraDisks=[{"sizeGib": size}])

    assert not errors(4) and errors(3)


def test_an_attached_gpu_is_sold_only_where_the_card_is_and_not_wherever_its_machine_is():
    assert template_errors(machineType="n1-standard-4", gpu={"type": "v100"}, zones=["us-west2-a"]) == {"zone"}


def test_a_region_that_only_the_api_lists_is_a_warning():
    _, report = checked(gcpTemplates={"t": {"machineType": "a3-highgpu-8g", "zones": ["asia-south2-a"]}})
    assert not report.failed and ("gcpTemplates.t.zones[0]", "zone") in problems(report, "warning")
