import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from tml.evaluation import mean_discrepancy, retrieval_scores


def test_discrepancy_of_domains_and_of_shared_classes():
    X, y, domain = np.array([[0], [2], [3], [7], [8]], np.uint8), list("ababc"), [0, 1, -1, -1, -2]
    assert mean_discrepancy(X, sample_domain=domain) == 25
    assert mean_discrepancy(X, y, sample_domain=domain) == 25 + 9 + 25
    assert mean_discrepancy(X * 1e8, sample_domain=domain, relative=True) == pytest.approx(25 / X.var())
    with pytest.raises(ValueError, match="no target row"):
        mean_discrepancy(X, sample_domain=[0, 0, 1, 1, 1])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), k=st.integers(1, 29))
def test_retrieval_equals_a_full_sort(seed, k):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(30, 3)), random.permutation(30) % 4
    expected = []
    for query, distances in enumerate(cdist(X, X)):
        order = np.argsort(distances)[1:]
        hits = y[order] == y[query]
        average = average_precision_score(hits, -distances[order])
        expected.append((hits[:k].mean(), hits[:k].sum() / hits.sum(), average))
    assert retrieval_scores(X + 1e6, y, k=k) == pytest.approx(np.mean(expected, axis=0))


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0]])
def test_tied_rows_share_their_places(order):
    gallery, labels = np.array([[1], [2], [-2], [5], [0]]), np.array(["a", "a", "b", "b", None])
    scores = retrieval_scores([[0], [0]], ["a", "absent"], gallery[order], labels[order], k=2)
    assert scores == pytest.approx((0.75, 0.75, (1 + 2 / 3) / 2))


@pytest.mark.parametrize(
    ("arguments", "k", "message"),
    [
        ((np.eye(3), [0, 0, 1]), 3, "above the number"),
        ((np.eye(3), [0, 1, 2]), 1, "own class"),
        ((np.eye(3), [0, 0, 1], np.eye(3)), 1, "both"),
        ((np.eye(3), [0, 0, 1], np.eye(2), [0, 1]), 1, "features"),
    ],
)
def test_retrieval_refuses(arguments, k, message):
    with pytest.raises(ValueError, match=message):
        retrieval_scores(*arguments, k=k)


@pytest.mark.parametrize("seed", range(3))
def test_retrieval_among_copies_does_not_depend_on_the_order_of_the_gallery(seed):
    """A product rounds copies differently at different places, and some copies differ in their last bit."""
    random = np.random.default_rng(seed)
    rows, queries, classes = random.normal(size=(30, 37)), random.normal(size=(20, 37)), np.arange(20) % 3
    gallery, labels = rows.repeat(7, axis=0), random.integers(3, size=210)
    expected = retrieval_scores(queries, classes, gallery, labels)
    gallery *= 1 + 1e-16 * random.integers(-2, 3, gallery.shape)
    order = random.permutation(210)
    assert retrieval_scores(queries, classes, gallery[order], labels[order]) == pytest.approx(expected)
    assert retrieval_scores(gallery[order], labels[order]) == pytest.approx(retrieval_scores(gallery, labels))
