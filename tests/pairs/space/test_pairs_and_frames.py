import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.pair_problems import weighted_pairs
from tests.reference.tasks import blobs
from tml._numerics.cleaning.units import rough_units
from tml._numerics.labels.validation import sample_by_class
from tml._pairs.loss.pair_sets import neighbor_pairs
from tml._pairs.space.frames import make_frame


def scatter(X, pair_set):
    differences = X[pair_set.pairs[:, 0]] - X[pair_set.pairs[:, 1]]
    return differences.T * pair_set.signed_weights @ differences


@given(seed=st.integers(0, 1000), k=st.integers(1, 40), n_classes=st.integers(2, 20))
def test_neighbor_pairs_match_a_sort(seed, k, n_classes):
    X, y = blobs(seed, n_classes=n_classes)
    differences, signs, weights = weighted_pairs(X, y, "neighbors", k)
    expected = differences.T * (signs * weights) @ differences
    np.testing.assert_allclose(scatter(X, neighbor_pairs(X, y, k, 1)), expected, atol=1e-12)


@given(seed=st.integers(0, 1000))
def test_ties_are_broken_alike_in_any_order_and_any_units(seed):
    generator = np.random.default_rng(seed)
    X, y, order = (
        1.0 * generator.integers(3, size=(60, 4)),
        generator.integers(2, size=60),
        generator.permutation(60),
    )
    moved = neighbor_pairs(X[order] * 0.1 + 1e3, y[order], 5, 1)
    np.testing.assert_allclose(scatter(X[order], moved), scatter(X, neighbor_pairs(X, y, 5, 1)), atol=1e-12)


@given(seed=st.integers(0, 1000), n=st.integers(2, 12), ranks=st.lists(st.integers(1, 4), max_size=2))
def test_the_frame_keeps_every_distance(seed, n, ranks):
    generator = np.random.default_rng(seed)
    X, units = generator.normal(size=(n, 9)) + 100, generator.random(9) + 0.1
    factors = [generator.normal(size=(9, rank)) for rank in ranks]
    frame = make_frame(X, units, factors, whole_space=False)
    np.testing.assert_allclose(frame.basis.T @ frame.basis, np.eye(min(9, n - 1 + sum(ranks))), atol=1e-10)
    np.testing.assert_allclose(frame.rows(X) @ frame.basis.T * units + frame.mean, X)
    for factor in factors:
        np.testing.assert_allclose(frame.factor_out(frame.factor_in(factor)), factor, atol=1e-8)


def test_a_sample_keeps_a_rare_class():
    codes = np.repeat([0, 1], [50_000, 3])
    assert np.bincount(codes[sample_by_class(codes, 100, np.random.default_rng(0))]).tolist() == [97, 3]


def test_a_sample_of_many_small_classes_keeps_them_whole():
    codes = np.arange(50_000) % 10_000
    sizes = np.bincount(codes[sample_by_class(codes, 100, np.random.default_rng(0))])
    assert sizes[sizes > 0].tolist() == [5] * 20


@pytest.mark.parametrize(("largest", "standardised"), [(10, False), (1000, True)])
def test_only_columns_of_different_units_are_standardised(largest, standardised):
    X = np.random.default_rng(0).normal(size=(50, 5)) * [1, 1, 1, 0, largest]
    expected = np.where(X.std(axis=0) > 0, X.std(axis=0), X.std(axis=0).max()) if standardised else np.ones(5)
    np.testing.assert_allclose(rough_units(X), expected)
