"""Far rows, copies, strangers and units, against what was planted in the data."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import datasets

from tml._numerics import tuning
from tml._numerics.cleaning.rows import far_rows, originals
from tml._numerics.cleaning.units import choose_units
from tml._numerics.labels.spreading import in_distribution
from tml._numerics.labels.validation import held_out_distances, losses_by_sharpness
from tml._numerics.linalg.psd import without_identity
from tml._numerics.neighbors.graph import neighbor_graph

SEEDS = st.integers(0, 10_000)
BUNDLED = ["iris", "wine", "breast_cancer", "digits"]


def bundled(name):
    return getattr(datasets, f"load_{name}")(return_X_y=True)


@given(SEEDS, st.integers(30, 600), st.integers(2, 30), st.booleans())
def test_planted_cells_are_found_whatever_the_units(seed, n_rows, width, is_sparse):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width))
    planted = np.sort(random.choice(n_rows, 1 + n_rows // 30, replace=False))
    X[planted, random.integers(width, size=len(planted))] = 1e7
    X *= 10 ** random.uniform(-2, 2, width)
    np.testing.assert_array_equal(far_rows(sp.csr_array(X) if is_sparse else X, np.arange(n_rows)), planted)


@pytest.mark.parametrize("name", BUNDLED)
def test_clean_tables_have_no_far_rows(name):
    X, y = bundled(name)
    assert len(far_rows(X, np.arange(len(y)), y)) == 0


def test_only_listed_rows_are_judged_and_a_far_class_is_no_fault():
    X, codes = np.random.default_rng(0).normal(size=(100, 4)), np.repeat([0, 1], [95, 5])
    X[95:] += 1000
    X[[3, 4]] -= 1000
    assert far_rows(X, np.arange(4, 100), codes).tolist() == [4]


@given(SEEDS, st.integers(1, 40))
def test_exact_copies_are_the_equal_rows_of_one_class(seed, n_rows):
    random = np.random.default_rng(seed)
    picks, codes = random.integers(n_rows, size=3 * n_rows), random.integers(-1, 2, 3 * n_rows)
    first = originals(random.normal(size=(n_rows, 30))[picks], codes)
    expected = (picks[:, None] == picks) & (codes[:, None] == codes)
    np.testing.assert_array_equal(first[:, None] == first, expected)


@given(SEEDS)
def test_near_copies_are_grouped_whatever_the_order(seed):
    random = np.random.default_rng(seed)
    picks = np.arange(30).repeat(random.integers(2, 16, 30))
    X, order = random.normal(size=(30, 20))[picks], random.permutation(len(picks))
    X += 0.02 * random.normal(size=X.shape)
    first = originals(X, picks % 3)
    np.testing.assert_array_equal(first[:, None] == first, picks[:, None] == picks)
    np.testing.assert_array_equal(order[originals(X[order], picks[order] % 3)], first[order])


def test_a_tight_class_is_not_a_set_of_copies():
    random, codes = np.random.default_rng(0), np.arange(40).repeat(4)
    X = random.normal(size=(40, 20))[codes] + 0.01 * random.normal(size=(160, 20))
    np.testing.assert_array_equal(originals(X, codes), np.arange(160))


@given(SEEDS)
def test_a_cluster_without_labels_is_doubted_and_the_rest_is_not(seed):
    X, known = np.random.default_rng(seed).normal(size=(400, 12)), np.arange(400) < 100
    X[350:, 0] += 9
    scores = in_distribution(X, known, neighbor_graph(X, 10, n_threads=1))
    assert (scores[known] == 1).all()
    assert np.mean(scores[100:350] >= 0.5) > 0.9
    assert (scores[350:] < 0.5).all()


def test_the_likelihood_is_that_of_soft_neighbours():
    random = np.random.default_rng(0)
    X, codes = random.normal(size=(30, 4)) / 3, random.integers(3, size=30)
    same = codes[:10, None] == codes[10:]
    votes = np.exp(-2 * cdist(X[:10], X[10:], "sqeuclidean"))
    expected = -np.log((votes * same).sum(axis=1) / votes.sum(axis=1) + tuning.LIKELIHOOD_FLOOR).sum()
    losses = losses_by_sharpness(held_out_distances(X[:10], X[10:30]), same)
    assert losses[2] == pytest.approx(expected)


def test_labels_decide_whether_a_wide_column_is_scaled_down():
    random, codes = np.random.default_rng(0), np.arange(200) % 2
    for informative, is_scaled in ((0, False), (1, True)):
        X = random.normal(size=(200, 20))
        X[:, informative] += 2 * codes
        X[:, 0] *= 8 * np.ptp(X[:, 5]) / np.ptp(X[:, 0])
        units = choose_units([(X, codes)], random)
        assert (units[0] > 2.5 * units[5]) if is_scaled else (units[0] < 2 * units[5])


def test_pixels_keep_their_common_unit():
    assert np.ptp(choose_units([bundled("digits")], np.random.default_rng(0))) == 0


@given(SEEDS, st.integers(3, 8), st.integers(1, 6), st.integers(0, 2))
def test_the_identity_is_taken_out_of_a_metric(seed, width, rank, n_unseen):
    bare = np.random.default_rng(seed).normal(size=(width, min(rank, width - 2)))
    bare, mixed = (np.pad(F, ((0, n_unseen), (0, 0))) for F in (bare, np.hstack([bare, 0.7 * np.eye(width)])))
    for factor in (without_identity(F, F.T @ F) for F in (mixed, bare)):
        np.testing.assert_allclose(factor @ factor.T, bare @ bare.T, atol=1e-6)
