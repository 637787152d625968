"""The benchmark suite fails when it should."""

import math

import pytest

from bench import figures
from bench.figures import Figure


@pytest.mark.parametrize(
    ("value", "higher_is_better", "missed"),
    [(2, True, False), (1.9, True, True), (2, False, False), (2.1, False, True), (math.nan, True, True)],
)
def test_goals(value, higher_is_better, missed):
    assert Figure("a", value, "", 2, higher_is_better).missed == missed


@pytest.mark.parametrize(
    ("value", "reached", "fails"),
    [
        (2, None, False),
        (1.9, None, True),
        (0.9, 1, False),
        (0.7, 1, True),
        (2, 9, False),
        (math.nan, 1, True),
    ],
)
def test_a_goal_that_is_out_of_reach_guards_the_ratio_reached(value, reached, fails):
    assert Figure("a", value, "", 2).is_worse_than(reached, 0.25) == fails


def test_twice_the_time_is_the_same_slowdown_either_way_up(tmp_path):
    figures.save(
        [Figure("rate", 0.8, ""), Figure("calls", 100, "", higher_is_better=False)], tmp_path / "old"
    )
    old = figures.load(tmp_path / "old")
    assert Figure("rate", 0.4, "").slowdown(old["rate"]) == 1
    assert Figure("calls", 200, "", higher_is_better=False).slowdown(old["calls"]) == 1
