"""MetricClassifier, beside its learner and MetricKNN."""

import tracemalloc

import numpy as np
import pytest

from tml import RDML, MetricClassifier, MetricKNN

# Rows, columns and classes.
SHAPES = {"few labels": (370, 384, 37), "3,000 rows": (3000, 128, 26), "landmarks": (20_000, 64, 26)}
LARGE = {"many rows": (100_000, 64, 26), "many classes": (30_000, 64, 10_000)}


def table(n_rows, width, n_classes, seed=0):
    centres, y = np.random.default_rng(0).normal(size=(n_classes, width)), np.arange(n_rows) % n_classes
    return 4 * centres[y] / np.sqrt(min(width, 64)) + np.random.default_rng([1, seed]).normal(
        size=(n_rows, width)
    ), y


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_classifier_fit(race, size, shape):
    X, y = table(*size(shape, (40, 8, 2)))
    ours, learner = race.speedup(
        lambda: MetricClassifier().fit(X, y), lambda: RDML().fit(X, y), "RDML", goal=1 / 2
    )
    np.testing.assert_allclose(ours.learner_.metric_, learner.metric_)


@pytest.mark.parametrize("shape", (SHAPES | LARGE).values(), ids=SHAPES | LARGE)
def test_classifier_predict(race, size, shape):
    shape = size(shape, (40, 8, 2))
    (X, y), (queries, truth) = table(*shape), table(size(4000, 40), *shape[1:], seed=1)
    model, knn = MetricClassifier().fit(X, y), MetricKNN(RDML()).fit(X, y)
    ours, peers = race.speedup(
        lambda: model.predict(queries), lambda: knn.predict(queries), "MetricKNN", goal=1 / 3
    )
    assert np.mean(ours == truth) >= np.mean(peers == truth) - 0.05


def test_classifier_predict_on_two_threads(race, size):
    X, y = table(*size(SHAPES["landmarks"], (40, 8, 2)))
    one, two = (MetricClassifier(None, n_threads=count).fit(X, y) for count in (1, 2))
    np.testing.assert_array_equal(*race.on_two_threads(lambda: two.predict(X), lambda: one.predict(X)))


@pytest.mark.parametrize("shape", LARGE.values(), ids=LARGE)
def test_classifier_memory(race, size, shape):
    X, y = table(*size(shape, (40, 8, 2)))
    tracemalloc.start()
    try:
        assert MetricClassifier().fit(X, y).score(X[:10_000], y[:10_000]) > 0.5
        race.record(tracemalloc.get_traced_memory()[1] / 2**20, "MB above the data", at_most=1000)
    finally:
        tracemalloc.stop()
