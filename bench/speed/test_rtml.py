import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.neighbors import kneighbors_graph

from bench.accuracy import no_labels
from tml import RTML, datasets, local_scaling_graph
from tml._numerics.linalg.statistics import denoising_expectations, group_means
from tml._numerics.neighbors.graph import laplacian_scatter


def overlapping_domains(n, d):
    """Ten classes that overlap, so that no fit stops early; the second half has drifted."""
    rng = np.random.default_rng(0)
    y, domain = rng.integers(10, size=n), -(np.arange(n) >= n // 2).astype(int)
    X = rng.standard_normal((n, d), dtype=np.float32)
    X += rng.normal(0, 2.5 / d**0.5, (10, d)).astype(np.float32)[y]
    X[n // 2 :] += rng.normal(0, 0.7, d).astype(np.float32)
    return X, y, domain


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("suite", "d", "goal"), [("coil", 1024, 4), ("decaf6", 2048, 0.25)])
def test_fit(race, data_home, suite, d, goal):
    data = datasets.load_coil(download=False) if suite == "coil" else no_labels.LOADERS[suite](download=False)
    problem = data.transfer(target=data.task_names[1])
    race.eigh_calls(lambda: RTML().fit(*problem), d, goal=goal)


def test_memory(race, size):
    problem = overlapping_domains(size(100_000, 600), 128)
    peak = peak_bytes(lambda: RTML(max_samples=size("auto", 100)).fit(*problem))
    race.record(peak / 1e9, "GB above the data", at_most=1)


def test_ten_times_the_rows(race, size):
    small, large = (overlapping_domains(size(100_000, 400) * factor, 64) for factor in (1, 10))
    model = RTML(max_samples=size("auto", 100))
    race.speedup(
        lambda: model.fit(*large), lambda: model.fit(*small), "a tenth of the rows", goal=1 / 15, rounds=1
    )
    ratio = peak_bytes(lambda: model.fit(*large)) / peak_bytes(lambda: model.fit(*small))
    race.record(ratio, "times the memory", at_most=11)


def test_local_scaling_graph(race, size):
    X = np.random.default_rng(0).normal(size=(size(20_000, 300), 128))
    ours, peers = race.speedup(
        lambda: local_scaling_graph(X, 10), lambda: kneighbors_graph(X, 10), "scikit-learn", goal=1
    )
    assert ours.nnz == (peers + peers.T).nnz


def test_laplacian_scatter(race, size):
    X = np.random.default_rng(0).normal(size=(size(10_000, 300), 128))
    W = local_scaling_graph(X, 10)
    ours, peers = race.speedup(
        lambda: laplacian_scatter(X, W), lambda: X.T @ ((sp.diags_array(W.sum(axis=1)) - W) @ X), "SciPy"
    )
    np.testing.assert_allclose(ours, peers, atol=1e-6)


def test_denoising_expectations(race, size):
    rng = np.random.default_rng(0)
    S, p = rng.normal(size=(size(1024, 20),) * 2), rng.random(size(1024, 20))
    q = 1 - p
    ours, peers = race.speedup(
        lambda: denoising_expectations(S, p),
        lambda: (S * q, S * np.outer(q, q) + np.diag(p * q * np.diag(S))),
        "NumPy",
    )
    np.testing.assert_allclose(ours, peers)


def test_class_means(race, size):
    X, y, _ = overlapping_domains(size(100_000, 300), 128)
    X = X.astype(np.float64)
    ours, peers = race.speedup(
        lambda: group_means(X, y, 10)[1], lambda: [X[y == c].mean(axis=0) for c in range(10)], "NumPy"
    )
    np.testing.assert_allclose(ours, peers, atol=1e-12)
