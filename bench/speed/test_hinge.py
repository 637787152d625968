"""The pass over all pairs, counted as 2 n² d flops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.hinge import hinge_sums
from tml import pair_hinge_loss
from tml._pairs.loss.all_pairs import AllPairs


def problem(n, d):
    """Squared distances near 1, so that pairs fall on both sides of the hinge."""
    rng = np.random.default_rng(0)
    root = rng.normal(size=(d, d)) / d / np.sqrt(2)
    return rng.normal(size=(n, d)), rng.integers(0, 26, n), root @ root.T


def loss(X, y, metric, n_threads=1, **options):
    return pair_hinge_loss(X, y, metric, margin=0.1, n_threads=n_threads, **options)


@pytest.mark.parametrize(("d", "goal"), [(128, 0.85), (11, 0.5)])
def test_all_pairs(race, size, d, goal):
    X, y, metric = problem(size(8_000, 300), d)
    race.gemm_share(lambda: loss(X, y, metric), 2 * len(X) ** 2 * d, goal=goal)


@pytest.mark.parametrize("d", [128, 11])
def test_all_pairs_on_two_threads(race, size, d):
    data = problem(size(8_000, 300), d)
    two, one = race.on_two_threads(lambda: loss(*data, n_threads=2), lambda: loss(*data), goal=1.7)
    assert_array_equal(two[1], one[1])


def test_all_pairs_in_float32(race, size):
    data = problem(size(8_000, 300), 128)
    single, double = race.speedup(
        lambda: loss(*data, dtype="float32"), lambda: loss(*data), "float64", goal=1.7
    )
    assert single[0] == pytest.approx(double[0], rel=1e-5)


def test_all_pairs_at_a_thin_factor(race, size):
    X, y, _ = problem(size(8_000, 300), 128)
    pairs = AllPairs(X, y, similar_weight=1, dissimilar_weight=1, margin=0.1, n_threads=1)
    factor = np.eye(128, 16) / np.sqrt(32)
    thin, full = race.speedup(
        lambda: pairs.evaluate(factor, 0.1), lambda: pairs.survey(factor, 0.1), "the full gradient", goal=1
    )
    assert_allclose(thin.gradient, full.gradient @ factor, atol=1e-9 * np.abs(full.gradient).max())


def test_listed_pairs(race, size):
    X, y, metric = problem(size(8_000, 300), 128)
    pairs = np.random.default_rng(1).integers(0, len(X), (20 * len(X), 2))
    weight = 1 / len(pairs)
    ours, plain = race.speedup(
        lambda: loss(X, y, metric, pairs=pairs),
        lambda: hinge_sums(X, y, metric, 0.1, 0, weight, weight, pairs),
        "NumPy",
    )
    assert_allclose(ours[1], plain[1], atol=1e-10)
