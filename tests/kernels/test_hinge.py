from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.hinge import hinge_sums
from tml._pairs.loss import all_pairs
from tml._pairs.loss.all_pairs import AllPairs


def problem(seed, n, d, rank):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) / np.sqrt(2 * d)
    codes = rng.integers(0, rng.integers(1, 12), n) * 7
    return X, codes, rng.normal(size=(d, rank)) / np.sqrt(max(rank, 1))


def make_pairs(X, codes, **options):
    weights = {"similar_weight": 3 / len(X) ** 2, "dissimilar_weight": 2 / len(X) ** 2}
    return AllPairs(X, codes, margin=0.5, **weights, **{"n_threads": 1, **options}), tuple(weights.values())


def sums_of(result):
    return [result.loss, result.smoothed, result.dual, result.curved_weight]


@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 120),
    d=st.integers(1, 20),
    rank=st.integers(0, 20),
    tiling=st.tuples(
        st.integers(1, 40), st.integers(1, 40), st.integers(0, 9), st.integers(1, 40), st.booleans()
    ),
    n_threads=st.integers(1, 3),
)
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_pass_matches_explicit_pairs_at_any_tile_size(smoothing, seed, n, d, rank, tiling, n_threads):
    X, codes, factor = problem(seed, n, d, rank)
    with patch.multiple(all_pairs, choose_tiling=lambda *_: tiling, _BLOCK_UNIT=50, _THREADED_PRODUCTS=0):
        pairs, weights = make_pairs(X, codes, n_threads=n_threads)
        thin, full = pairs.evaluate(factor, smoothing), pairs.survey(factor, smoothing)
        direct = pairs.at_metric(factor @ factor.T, smoothing)
    sums, gradient = hinge_sums(X, codes, factor @ factor.T, 0.5, smoothing, *weights)
    for result in (thin, full, direct):
        assert_allclose(sums_of(result), sums, atol=1e-12)
    assert_allclose(thin.gradient, gradient @ factor, atol=1e-12)
    assert_allclose(full.gradient, gradient, atol=1e-12)
    assert_allclose(direct.gradient, gradient, atol=1e-12)


@pytest.mark.parametrize("rank", [0, 3, 12])
@pytest.mark.parametrize("smoothing", [0, 1e-40, 0.3])
def test_float32_agrees_to_its_precision(rank, smoothing):
    X, codes, factor = problem(1, 600, 12, rank)
    pairs, weights = make_pairs(X, codes, dtype=np.float32)
    result = pairs.evaluate(factor, smoothing)
    sums, gradient = hinge_sums(X, codes, factor @ factor.T, 0.5, smoothing, *weights)
    assert_allclose(sums_of(result), sums, atol=2e-5)
    assert_allclose(result.gradient, gradient @ factor, atol=1e-5)
    assert result.gradient.dtype == np.float64


@pytest.mark.parametrize("rank", [2, 9])
def test_thread_count_changes_no_bit(rank):
    X, codes, factor = problem(2, 1700, 9, rank)
    one, three = (make_pairs(X, codes, n_threads=count)[0].evaluate(factor, 0.1) for count in (1, 3))
    assert sums_of(one) == sums_of(three)
    assert_array_equal(one.gradient, three.gradient)


def test_more_pairs_than_a_32_bit_count_holds():
    n = 65_600
    X = np.zeros((n, 1))
    pairs = AllPairs(
        X, np.arange(n), similar_weight=0, dissimilar_weight=1, margin=0, n_threads=2, dtype=np.float32
    )
    assert pairs.evaluate(np.ones((1, 1)), 0).loss == n * (n - 1) // 2 > 2**31
