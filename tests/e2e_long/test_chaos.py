"""A few of the seeds of `make chaos`."""

import pytest

from tests.chaos.sequence import run_sequence


@pytest.mark.parametrize("seed", [1, 2])
def test_a_sequence_of_runs_that_are_cut_short(new_stack, seed):
    run_sequence(new_stack(), seed)
