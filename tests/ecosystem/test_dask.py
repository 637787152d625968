"""Results on a cluster of two worker processes equal the local ones."""

import os
import signal
import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.sizeof import sizeof
from distributed import get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

import tml
from tests.contract.problems import blobs
from tests.contract.subjects import TRANSFORMERS, each, fit, learner_of
from tests.loopback import loopback_cluster
from tml._numerics.neighbors.lists import Table
from tml._numerics.neighbors.search import class_neighbors, nearest_neighbors
from tml._pairs.loss.all_pairs import AllPairs

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 700)
X = RNG.normal(size=(700, 6)) + np.eye(3, 6)[Y]
LAZY = da.from_array(X, chunks=(150, 4))


@pytest.fixture(scope="module")
def client():
    with loopback_cluster() as client:
        yield client


@pytest.mark.parametrize("pairs", ["all", "balanced", "neighbors", RNG.integers(50, 700, (99, 2))])
def test_pair_loss(client, pairs):
    y = np.where(np.arange(700) < 50, np.nan, Y)
    there, here = (
        tml.pair_hinge_loss(rows + 1e3, y, np.eye(6) / 12, margin=0.5, pairs=pairs) for rows in (LAZY, X)
    )
    assert there[0] == pytest.approx(here[0], rel=1e-12)
    assert_allclose(there[1], here[1], atol=1e-12)


@pytest.mark.parametrize("rank", [1, 6])
def test_a_pass_runs_on_the_workers_and_returns_little(client, rank):
    options = {"similar_weight": 1e-5, "dissimilar_weight": 2e-5, "margin": 0.5, "n_threads": 1}
    factor = np.eye(6, rank) / 3
    pairs = AllPairs(LAZY, Y, **options)
    with get_task_stream(client) as stream:
        there = pairs.evaluate(factor, 0.2)
    here = AllPairs(X, Y, **options).evaluate(factor, 0.2)
    assert there.smoothed == pytest.approx(here.smoothed, rel=1e-12)
    assert_allclose(there.gradient, here.gradient, atol=1e-12)
    sizes = [task["nbytes"] for task in stream.data if "sum_" in str(task["key"])]
    assert len(sizes) == 6
    assert max(sizes) < 1000


def test_neighbours_and_their_ties(client):
    tied, lazy = X.round(), LAZY.round()
    for queries, references in [(lazy, lazy), (lazy, tied), (tied, lazy)]:
        assert_array_equal(
            nearest_neighbors(queries, references, 9, n_threads=1, exclude_self=True),
            nearest_neighbors(tied, tied, 9, n_threads=1, exclude_self=True),
        )
    assert_array_equal(class_neighbors(lazy, Y, 300, n_threads=1), class_neighbors(tied, Y, 300, n_threads=1))
    assert (tml.local_scaling_graph(LAZY, 5) != tml.local_scaling_graph(X, 5)).nnz == 0


def test_classifier(client):
    there, here = (tml.MetricKNN(tml.RDML(ridge=0.1)).fit(rows[:300], Y[:300]) for rows in (LAZY, X))
    assert_array_equal(there.predict(LAZY), here.predict(X))
    assert_allclose(there.kneighbors(LAZY[300:], 3), here.kneighbors(X[300:], 3))


def test_adaptation(client):
    y = np.where(np.arange(700) < 400, Y, -1)
    there, here = (tml.RTML().fit(rows, y) for rows in (LAZY, X))
    assert_array_equal(there.transduction_, here.transduction_)
    assert_allclose(there.transform(LAZY).compute(), here.transform(X), atol=1e-8)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="The test kills a worker with SIGKILL.")
def test_a_fit_outlives_a_worker(client, monkeypatch):
    y = np.tile(Y, 3)
    rows = np.vstack([X, X[::-1] * 0.1 + X, X * 0.9])
    learner = tml.RDML(pairs="balanced", ridge=0.1, tol=0.2)
    here = learner.fit(rows, y).metric_
    evaluate, passes, victims = AllPairs.evaluate, [], []

    def evaluate_and_kill(self, *arguments):
        if self._chunks is not None:
            passes.append(None)
            if len(passes) == 2:
                holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                victims.append(client.run(os.getpid)[holder])
                os.kill(victims[0], signal.SIGKILL)
        return evaluate(self, *arguments)

    monkeypatch.setattr(AllPairs, "evaluate", evaluate_and_kill)
    there = learner.fit(da.from_array(rows, chunks=(500, 6)), y).metric_
    assert len(passes) > 2
    assert victims[0] not in client.run(os.getpid).values()
    assert_allclose(there, here, atol=1e-8 * np.abs(here).max())


@each(TRANSFORMERS)
def test_a_lazy_transform_is_a_snapshot(client, subject):
    problem = blobs()
    model = learner_of(subject.fit(problem))
    expected, lazy = model.transform(problem.X), model.transform(da.from_array(problem.X, chunks=(50, 4)))
    fit(model, problem.mapped(lambda rows: rows[:, ::-1]))
    assert_allclose(lazy.compute(), expected, atol=1e-10)


@pytest.mark.parametrize("cls", [tml.OnlineTML, tml.RankingTML])
def test_a_table_of_pairs_stays_on_the_client(client, cls):
    lock = threading.Lock()  # It cannot be pickled.
    model = cls(preprocessor=lambda rows: lock and X[rows]).fit(
        *next(tml.draw_pairs(Y, 300, pairs="balanced"))
    )
    assert_allclose(model.transform(LAZY).compute(), model.transform(X), atol=1e-10)
    search = tml.MetricKNN(FrozenEstimator(model)).fit(X, Y)
    assert_array_equal(search.predict(LAZY), Y)


def test_a_lazy_transform_reads_and_checks_only_when_computed(client):
    lazy = tml.RDML().fit(X, Y).transform(LAZY[LAZY[:, 0] > 0] * np.nan)
    with pytest.raises(ValueError, match="NaN"):
        lazy.compute()


def test_masked_and_sparse_chunks(client):
    model = tml.RDML(ridge=0.1).fit(X, Y)
    for rows in (LAZY.map_blocks(sp.csr_array), da.ma.masked_greater(LAZY, 99)):
        assert_allclose(tml.RDML(ridge=0.1).fit(rows, Y).metric_, model.metric_, atol=1e-8)
        assert_allclose(model.transform(rows).compute(), model.transform(X), atol=1e-10)
    for use in (lambda rows: tml.RDML().fit(rows, Y), lambda rows: model.transform(rows).compute()):
        with pytest.raises(ValueError, match="masked"):
            use(da.ma.masked_greater(LAZY, 2))


def test_frames_are_read_like_local_ones(client):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    for classifier in (tml.MetricKNN, tml.MetricClassifier):
        there, here = (classifier(StandardScaler()).fit(rows, Y) for rows in (lazy, frame))
        assert_array_equal(there.predict(lazy), here.predict(frame))
        with pytest.raises(ValueError, match="order"):
            there.predict(lazy[list("fedcba")])


def test_evaluation_of_rows_of_unknown_number(client):
    kept, cv = X[:, 0] > 0, tml.evaluation.FewLabelSplit(per_class=5, n_splits=1)
    there, here = (
        tml.evaluation.evaluate(tml.MetricKNN(), rows, Y[kept], cv=cv)
        for rows in (LAZY[LAZY[:, 0] > 0], X[kept])
    )
    assert there.mean == here.mean


def test_dask_sees_the_size_of_a_table():
    assert sizeof(Table(X, None)) >= X.nbytes


def test_ties_across_many_chunks(client, monkeypatch):
    monkeypatch.setattr("tml._numerics.runtime.dask_tasks._SHORTEST_CHUNK", 50)
    tied, lazy = X[:, :2].round(), LAZY[:, :2].round()
    assert_array_equal(
        nearest_neighbors(lazy, lazy, 60, n_threads=1, exclude_self=True),
        nearest_neighbors(tied, tied, 60, n_threads=1, exclude_self=True),
    )
