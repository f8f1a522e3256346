"""However a stack is damaged, the answer is problems and never an exception."""

import copy

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.checks.report import Report
from gpufleet.config.stack_config import StackConfig
from gpufleet.config.stack_file import read_stack_file
from gpufleet.config.yaml_reader import UnreadableError, read_yaml
from gpufleet.fleet.check import check_fleet
from gpufleet.values.yaml_writer import to_yaml
from tests.samples import ROOT

EXAMPLES = [dict(read_stack_file(path).config.values) for path in sorted(ROOT.glob("examples/Pulumi.*.yaml"))]
SCALARS = st.none() | st.booleans() | st.integers(-2, 10**12) | st.floats() | st.text(max_size=8)
JUNK = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


def slots(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else []:
        yield tree, key
        yield from slots(tree[key])


@settings(max_examples=250)
@given(st.data())
def test_damaged_stacks(data):
    values = copy.deepcopy(data.draw(st.sampled_from(EXAMPLES)))
    places = list(slots(values))
    for _ in range(data.draw(st.integers(1, 3))):
        parent, key = places[data.draw(st.integers(0, len(places) - 1))]
        parent[key] = data.draw(JUNK)
    report = Report()
    fleet = check_fleet(StackConfig(values), report)
    assert all(str(problem).isprintable() for problem in report.problems)
    assert report.failed or fleet.cost.totals["gpus"]["max"] >= 0


@settings(max_examples=300)
@given(st.text(alphabet="ab01:-.[]{},&*<!|>'\"#?\n\t _", max_size=24))
def test_any_text_is_read_or_refused_with_a_position(text):
    try:
        position = read_yaml(text.encode()).root.position
    except UnreadableError as error:
        position = error.position
    assert min(position) >= 1


@given(st.text(max_size=8) | st.from_regex(r"[-+]?[0-9._eExob]{1,6}|y|no|~|null", fullmatch=True))
def test_text_that_we_write_reads_back_as_the_same_text_in_go_and_python(text):
    written = to_yaml({"key": text})
    assert read_yaml(written.encode()).root.value == yaml.safe_load(written) == {"key": text}
