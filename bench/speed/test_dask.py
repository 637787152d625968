"""Two Dask workers against two local threads. A pass may take 1.3 times as long."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.speed.test_hinge import loss, problem
from tests.loopback import loopback_cluster
from tml._numerics.neighbors.search import nearest_neighbors
from tml._pairs.loss.all_pairs import AllPairs

GOAL = round(1 / 1.3, 3)


@pytest.fixture(scope="module")
def client():
    with loopback_cluster() as client:
        yield client


@pytest.fixture
def data(client, size):
    X, y, metric = problem(size(20_000, 300), 128)
    lazy = da.random.default_rng(0).normal(size=X.shape, chunks=(2_500, -1)).persist()
    return lazy, lazy.compute(), y, metric


def test_solver_pass_on_two_workers(race, data):
    lazy, X, y, metric = data
    options = {"similar_weight": 1e-8, "dissimilar_weight": 1e-8, "margin": 0.1, "n_threads": 2}
    remote, local, factor = (
        AllPairs(lazy, y, **options),
        AllPairs(X, y, **options),
        np.linalg.cholesky(metric),
    )
    there, here = race.speedup(
        lambda: remote.evaluate(factor, 0.1), lambda: local.evaluate(factor, 0.1), "two threads", goal=GOAL
    )
    assert_allclose(there.gradient, here.gradient, atol=1e-10)


def test_pair_hinge_loss_on_two_workers(race, data):
    """Unlike a solver's pass, each call also checks, centres and sorts the rows."""
    lazy, X, y, metric = data
    there, here = race.speedup(
        lambda: loss(lazy, y, metric), lambda: loss(X, y, metric, n_threads=2), "two threads", goal=GOAL
    )
    assert_allclose(there[1], here[1], atol=1e-10)


def test_neighbor_search_on_two_workers(race, data):
    lazy, X, *_ = data
    there, here = race.speedup(
        lambda: nearest_neighbors(lazy, lazy, 10, n_threads=1),
        lambda: nearest_neighbors(X, X, 10, n_threads=2),
        "two threads",
        goal=GOAL,
    )
    assert_array_equal(there, here)
