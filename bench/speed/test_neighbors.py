"""The neighbour search and MetricKNN."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from bench.accuracy.classifier_trials import some_rows
from tml import MetricKNN, datasets
from tml._numerics.neighbors.search import class_neighbors, nearest_neighbors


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
    two, one = race.on_two_threads(lambda: search(X, n_threads=2), lambda: search(X), goal=1.7)
    assert_array_equal(two, one)


def test_neighbor_search_in_float32(race, size):
    X, _ = table(size(20_000, 300), 128)
    single, double = race.speedup(lambda: search(X, dtype=np.float32), lambda: search(X), "float64", goal=1.7)
    assert_array_equal(single, double)


def race_knn(race, X, y, n_queries):
    queries, X, y = X[:n_queries], X[n_queries:], y[n_queries:]
    ours, peers = race.speedup(
        lambda: MetricKNN().fit(X, y).predict(queries),
        lambda: KNeighborsClassifier(1).fit(X, y).predict(queries),
        "KNeighborsClassifier",
        goal=0.9,
        rounds=5,
    )
    assert np.mean(ours == peers) > 0.95  # Ties are broken differently.


@pytest.mark.parametrize("d", [2, 3, 6, 11, 32, 128, 768, 4096])
def test_metric_knn(race, size, d):
    n = size(25_000 if d < 768 else 5000, 200)
    race_knn(race, *table(n, d), n // 5)


@pytest.mark.parametrize("name", ["wine", "letters 3", "letters 8", "letters 15", "letters 128"])
def test_metric_knn_on_real_rows(race, size, data_home, name):
    """Real rows fill few directions, which suits a tree better than noise does."""
    if name == "wine":
        data = datasets.load_wine_quality(standardize=False, download=False)
    else:
        data = datasets.load_letters(pairs=False, download=False)
    X, y = some_rows(data.data, data.target, size(25_000, 500))
    if name != "wine":  # A little noise parts the copies, whose labels may differ.
        X = PCA(int(name.split()[1])).fit_transform(X + 1e-3 * table(*X.shape)[0])
    race_knn(race, X, y, len(y) // 5)


@pytest.mark.parametrize(("unit", "lengths"), [("word", (1, 1)), ("char", (2, 3))])
def test_metric_knn_on_sparse_text(race, size, data_home, unit, lengths):
    questions = datasets.load_banking77(download=False)
    texts, y = some_rows(questions.data, questions.target, size(12_500, 500))
    X = TfidfVectorizer(analyzer=unit, ngram_range=lengths).fit_transform(texts)
    race_knn(race, X, y, len(y) // 5)


@pytest.mark.parametrize("density", [0.002, 0.1])
def test_metric_knn_on_sparse_noise(race, size, density):
    n = size(10_000, 200)
    X = sp.random(n, 4096, density, "csr", random_state=np.random.default_rng(0))
    race_knn(race, X, table(n, 1)[1], n // 5)
