"""Whole default fits of a second or more, on two threads and on one."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from bench.speed import scaling

SHAPES = [
    ("RDML", 5000, 1024),
    ("RDML", 20_000, 64),
    ("TML", 5000, 768),
    ("STML", 10_000, 384),
    ("MultiTaskMetric", 4000, 384),
    ("MultiTaskMetric", 4000, 64),
    ("RTML", 10_000, 768),
    ("RTML", 100_000, 64),
    ("OnlineTML", 2000, 128),
]


@pytest.mark.parametrize(("method", "n", "d"), SHAPES)
def test_fit_on_two_threads(race, size, method, n, d):
    one, arguments = scaling.prepare(scaling.Case(method, size(n, 200), size(d, 8), 1))
    two = clone(one).set_params(n_threads=2)
    race.on_two_threads(lambda: two.fit(*arguments), lambda: one.fit(*arguments), goal=1.5)
    name = "task_components_" if method == "MultiTaskMetric" else "components_"
    assert_array_equal(getattr(two, name), getattr(one, name))
