import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.graph import spreading_limit
from tml import local_scaling_graph
from tml._numerics.labels.spreading import (
    balance_scores,
    best_classes,
    class_scores,
    sharpen_and_balance,
    spread_scores,
)


def spread_labels(W, codes, n_classes):
    return spread_scores(W, np.float64(codes[:, None] == range(n_classes)), np.where(codes < 0, 0.9, 0))


def test_sparse_scores_give_the_classes_of_dense_ones():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 150
    W = local_scaling_graph(rng.normal(size=(150, 8))[truth] + 0.3 * rng.normal(size=(900, 8)), 4)
    seeds = class_scores(np.where(np.arange(900) < 300, truth, -1)[:, None], 150)
    trust, shares = np.where(np.arange(900) < 300, 0, 0.9), np.full(150, 1 / 150)
    sparse, dense = (
        best_classes(sharpen_and_balance(spread_scores(W, form, trust), shares, 0.4))
        for form in (seeds, seeds.toarray())
    )
    assert np.mean(sparse[0] == dense[0]) > 0.99
    assert np.abs(sparse[1] - dense[1]).mean() < 0.01


@given(n=st.integers(2, 30), n_classes=st.integers(1, 5), seed=st.integers(0, 99))
def test_spreading_reaches_the_linear_system(n, n_classes, seed):
    rng = np.random.default_rng(seed)
    W = local_scaling_graph(rng.normal(size=(n, 2)), 3)
    seeds, trust = rng.random((n, n_classes)), rng.uniform(0, 0.8, n)
    assert_allclose(
        spread_scores(W, seeds, trust, 120), spreading_limit(W.toarray(), seeds, trust), atol=1e-9
    )


def test_labels_stay_within_their_part_of_the_graph():
    edges = sp.csr_array(([1.0, 1.0, 1.0, 1e-320], ([0, 1, 3, 5], [1, 2, 4, 6])), (9, 9))
    scores = spread_labels((edges + edges.T).tocsr(), np.array([0, -1, -1, -1, -1, 1, -1, 1, -1]), 2)
    assert_array_equal(scores[:, 0], [1, 1, 1, 0, 0, 0, 0, 0, 0])
    assert_array_equal(scores[:, 1], [0, 0, 0, 0, 0, 1, 1, 1, 0])


def test_labelled_rows_keep_their_labels():
    W = local_scaling_graph(np.arange(5.0)[:, None], 2)
    assert_array_equal(spread_labels(W, np.array([0, 0, 1, 0, -1]), 2)[2], [0, 1])


def test_balancing_reaches_the_shares_unless_limited():
    scores = np.random.default_rng(0).dirichlet([6, 1, 1], 200)
    shares = np.array([0.2, 0.3, 0.5])
    assert_allclose(balance_scores(scores, shares, 20).mean(axis=0), shares, atol=1e-4)
    assert_allclose(balance_scores(scores, shares, 0), scores, atol=1e-5)
    limited = balance_scores(scores, shares, 0.5)
    assert scores[:, 0].mean() > limited[:, 0].mean() > shares[0]
    assert (limited.argmax(axis=1)[scores[:, 0] > 0.74] == 0).all()
