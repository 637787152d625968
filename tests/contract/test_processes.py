"""Copies, other processes, threads and Ctrl-C."""

import multiprocessing
import pickle
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from tests.contract.problems import blobs
from tests.contract.subjects import ALL, WITH_SOURCES, assert_close, each, fit, fitted, index_pairs, output
from tml import RDML, MetricClassifier, MetricKNN, MultiTaskMetric, OnlineTML, RankingTML


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@each(ALL)
def test_pickle(subject, problem):
    model = fitted(subject, problem)
    assert np.array_equal(output(pickle.loads(pickle.dumps(model)), problem.X), output(model, problem.X))


@each(ALL)
def test_two_clones_in_two_threads(subject, problem):
    model = fitted(subject, problem)
    twins = [clone(model), clone(model)]
    with pytest.raises(NotFittedError):
        output(twins[0], problem.X)
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        list(pool.map(lambda twin: fit(twin, problem), twins))
        assert blas_threads() == before
    for twin in twins:
        assert_close(output(twin, problem.X), output(model, problem.X), 1e-10)


@pytest.fixture(scope="module")
def _workers():
    yield
    get_reusable_executor(reuse=True).shutdown()


@each(ALL)
@pytest.mark.usefixtures("_workers")
@pytest.mark.slow
def test_grid_search_in_two_processes(subject, problem):
    X, y, metadata = problem.X, problem.truth, {"sample_domain": problem.domain}
    sources = {"source_metrics": [RDML().fit(X, y)]} if subject in WITH_SOURCES else {}
    model, grid = MetricKNN(subject.make(**sources)), {"n_neighbors": [1, 3]}
    if subject.cls is OnlineTML:
        model, grid = subject.make(preprocessor=X, **sources), {"margin": [0.2, 0.5]}
        (X, y), metadata = index_pairs(problem), {}
    elif subject.cls is MetricClassifier:
        model, grid = MetricClassifier(), {"class_weight": [None, "balanced"]}
    elif subject.cls is RankingTML:
        model, grid = subject.make(preprocessor=X, **sources), {"n_components": [3, 4]}
        (X, y), metadata = index_pairs(problem), {}
    elif subject.cls in (MetricKNN, MultiTaskMetric):
        model, metadata = MetricKNN(None if subject.cls is MetricKNN else subject.make()), {}
    held_out = np.arange(len(y)) % 5 == 0
    split = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    search = GridSearchCV(model, grid, cv=[split], n_jobs=2, refit=False, error_score="raise")
    assert search.fit(X, y, **metadata).best_score_ > 0.6


def with_threads(subject):
    return {"n_threads": 2} if subject.takes("n_threads") else {}


@each(ALL)
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="This system cannot fork.")
@pytest.mark.slow
def test_fork_after_a_fit(subject, problem):
    expected = output(subject.fit(problem, **with_threads(subject)), problem.X)

    def fit_again():
        assert_close(output(subject.fit(problem, **with_threads(subject)), problem.X), expected, 1e-10)

    child = multiprocessing.get_context("fork").Process(target=fit_again, daemon=True)
    with warnings.catch_warnings():  # Python and polars warn of any fork once BLAS or polars has threads.
        warnings.filterwarnings("ignore", message=r"(?s).*fork\(\)")
        child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.fixture(scope="module")
def long_problem():
    return blobs(n_rows=20_000, width=300, n_classes=20)


@each(ALL)
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="This system has no interval timer.")
@pytest.mark.slow
def test_ctrl_c(subject, long_problem):
    """The timer counts CPU time, so a busy machine does not matter."""
    model, delay = subject.make(), 0.15
    before, handler = blas_threads(), signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_PROF, delay)
            while True:
                fit(model, long_problem)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert time.process_time() - start < delay + 1
    assert blas_threads() == before
