"""The neighbour search and MetricKNN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from tml import MetricKNN
from tml._numerics.neighbors import class_neighbors, nearest_neighbors


def table(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), rng.integers(0, 26, n)


def search(X, n_threads=1, dtype=np.float64):
    return nearest_neighbors(X, X, 10, n_threads=n_threads, exclude_self=True, dtype=dtype)


def brute_graph(X):
    return NearestNeighbors(n_neighbors=10, algorithm="brute").fit(X).kneighbors_graph(mode="distance")


@pytest.mark.parametrize("d", [11, 128])
def test_neighbor_search(race, size, d):
    X, _ = table(size(20_000, 300), d)
    (distances, _), graph = race.speedup(lambda: search(X), lambda: brute_graph(X), "scikit-learn", goal=1)
    assert_allclose(distances.ravel(), graph.data**2)


def test_neighbor_search_by_class(race, size):
    X, codes = table(size(10_000, 300), 128)
    *_, others = race.gemm_share(lambda: class_neighbors(X, codes, 10, n_threads=1), len(X) ** 2 * 128)
    distances = np.where(codes == codes[0], np.inf, np.linalg.norm(X - X[0], axis=1))
    assert_array_equal(others[0], np.argsort(distances)[:10])


def test_neighbor_search_on_two_threads(race, size):
    X, _ = table(size(20_000, 300), 128)
    two, one = race.speedup(lambda: search(X, n_threads=2), lambda: search(X), "one thread", goal=1.7)
    assert_array_equal(two, one)


def test_neighbor_search_in_float32(race, size):
    X, _ = table(size(20_000, 300), 128)
    single, double = race.speedup(lambda: search(X, dtype=np.float32), lambda: search(X), "float64", goal=1.7)
    assert_array_equal(single, double)


@pytest.mark.parametrize("d", [11, 128])
def test_metric_knn(race, size, d):
    (X, y), (queries, _) = table(size(20_000, 300), d), table(size(5_000, 100), d, seed=1)
    ours, peers = race.speedup(
        lambda: MetricKNN().fit(X, y).predict(queries),
        lambda: KNeighborsClassifier(1).fit(X, y).predict(queries),
        "KNeighborsClassifier",
    )
    assert_array_equal(ours, peers)


def test_metric_knn_in_float32(race, size):
    (X, y), (queries, _) = table(size(20_000, 300), 128), table(size(10_000, 100), 128, seed=1)
    single, double = (MetricKNN(dtype=dtype).fit(X, y) for dtype in ("float32", "float64"))
    ours, peers = race.speedup(
        lambda: single.predict(queries), lambda: double.predict(queries), "float64", goal=1.7
    )
    assert np.mean(ours == peers) > 0.999
