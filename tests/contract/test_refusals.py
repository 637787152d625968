"""Input that cannot be used gets an error that names the cause, and changes nothing."""

import pickle
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from tests.contract.problems import blobs
from tests.contract.subjects import (
    ALL,
    FIT_ON_ROWS,
    METRICS,
    cases,
    each,
    fit,
    fitted,
    index_pairs,
    learner_of,
    metric_of,
    output,
)
from tml import MetricKNN, OnlineTML, _inputs, _kernels, _rtml, local_scaling_graph, pair_hinge_loss
from tml._pairs import loss, solver

NOT_FINITE = {"NaN": np.nan, "infinity": -np.inf}


@contextmanager
def refused_before_solving(cause):
    entered = set()
    sys.setprofile(lambda frame, *_: entered.add(Path(frame.f_code.co_filename).parent))
    try:
        with pytest.raises(ValueError, match=cause):
            yield
    finally:
        sys.setprofile(None)
    assert folder_of(_inputs) in entered
    assert not entered & set(map(folder_of, [solver, loss, _rtml, _kernels]))


def folder_of(package):
    return Path(package.__file__).parent


def holding(value, X):
    X = X.copy()
    X[(1,) * X.ndim] = value
    return X


@each(FIT_ON_ROWS)
@pytest.mark.parametrize("cause", NOT_FINITE)
@cases("form", {"dense": np.asarray, "sparse": sp.csr_array})
def test_x_that_is_not_finite(subject, cause, form, problem):
    with refused_before_solving(cause):
        subject.fit(problem.but(X=form(holding(NOT_FINITE[cause], problem.X))))


@each(ALL)
@pytest.mark.parametrize("cause", NOT_FINITE)
def test_new_rows_that_are_not_finite(subject, cause, problem):
    model, spoiled = fitted(subject, problem), holding(NOT_FINITE[cause], problem.X_new)
    with pytest.raises(ValueError, match=cause):
        output(model, spoiled)
    if subject in METRICS:
        with pytest.raises(ValueError, match=cause):
            learner_of(model).pair_distance(spoiled[None, :2])


@pytest.mark.parametrize("cause", NOT_FINITE)
def test_functions_refuse_x_that_is_not_finite(cause, problem):
    X = holding(NOT_FINITE[cause], problem.X)
    with refused_before_solving(cause):
        pair_hinge_loss(X, problem.truth, np.eye(problem.width), margin=0.5)
    with refused_before_solving(cause):
        local_scaling_graph(X, 3)


@each(FIT_ON_ROWS)
def test_y_that_holds_no_classes(subject, problem):
    with refused_before_solving("continuous"):
        subject.fit(problem.but(y=np.random.default_rng(0).normal(size=len(problem.y))))
    with refused_before_solving("(?i)multi-label"):
        subject.fit(problem.but(y=np.eye(10, dtype=int)[problem.truth]))
    with refused_before_solving("inconsistent numbers of samples"):
        subject.fit(problem.but(y=problem.y[1:]))


@each(FIT_ON_ROWS)
@cases("form", {"arrays": np.asarray, "lists": np.ndarray.tolist, "sparse": sp.csr_array})
def test_a_list_of_tables(subject, form, problem):
    with refused_before_solving("several tables.*sample_domain"):
        subject.make().fit([form(problem.X[:30]), form(problem.X[30:])], [problem.y[:30], problem.y[30:]])


@each(FIT_ON_ROWS)
def test_no_rows(subject, problem):
    with refused_before_solving("0 sample"):
        subject.fit(problem.rows(slice(0)))


def test_no_pairs():
    with pytest.raises(ValueError, match="no pairs"):
        OnlineTML().fit(np.empty((0, 2, 3)), [])


@each(FIT_ON_ROWS)
def test_refused_fit_keeps_the_last_one(subject, problem):
    model = pickle.loads(pickle.dumps(fitted(subject, problem)))
    with pytest.raises(ValueError, match="one class"):
        fit(model, problem.but(X=problem.X[:, 1:], y=0 * problem.y))
    assert np.array_equal(output(model, problem.X_new), output(fitted(subject, problem), problem.X_new))


BAD_BATCHES = {
    "NaN": lambda X, pairs, signs: (holding(np.nan, X[pairs]), signs),
    "infinity": lambda X, pairs, signs: (holding(np.inf, X[pairs]), signs),
    "out of range": lambda X, pairs, signs: (np.vstack([pairs[1:], [0, len(X)]]), signs),
    "-1 is out of range": lambda X, pairs, signs: (holding(-1, pairs), signs),
    "shape": lambda X, pairs, signs: (X[pairs][..., 1:], signs),
    "Unknown label": lambda X, pairs, signs: (pairs, np.linspace(-1, 1, len(signs))),
    "Multi-label": lambda X, pairs, signs: (pairs, np.column_stack([signs, signs])),
}


@pytest.mark.parametrize("batch_size", [1, "auto"])
@pytest.mark.parametrize("cause", BAD_BATCHES)
def test_refused_batch_leaves_the_stream_as_it_was(batch_size, cause, problem):
    batch = index_pairs(problem)
    model, twin = (OnlineTML(preprocessor=problem.X, batch_size=batch_size).fit(*batch) for _ in range(2))
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(*BAD_BATCHES[cause](problem.X, *batch))
    assert model.n_pairs_seen_ == twin.n_pairs_seen_
    assert np.array_equal(model.partial_fit(*batch).metric_, twin.partial_fit(*batch).metric_)


@pytest.mark.parametrize("cause", NOT_FINITE)
def test_preprocessor_that_is_not_finite(cause, problem):
    model = OnlineTML(preprocessor=holding(NOT_FINITE[cause], problem.X))
    with pytest.raises(ValueError, match=cause):
        model.fit([[0, 1], [2, 3]], [1, -1])


@pytest.fixture(scope="module")
def too_wide():
    problem = blobs(n_rows=12, width=4, n_classes=2)
    return problem.but(X=np.tile(problem.X, 50_000))


@each(ALL)
@pytest.mark.slow
def test_metric_that_cannot_fit_in_memory(subject, too_wide):
    """Either `fit` refuses, or it works in the span of the rows and reading the dense metric is refused."""
    start = time.process_time()
    with pytest.raises(MemoryError, match=r"200,000 features.*limit.*GiB\. (Use|Reduce|Lower)"):
        metric_of(subject.fit(too_wide))
    assert time.process_time() - start < 10


def test_domain_in_the_place_of_sample_weight(problem):
    """`fit` and `predict` take `sample_domain` by position, but `score` must take weights there."""
    model = MetricKNN().fit(problem.X, problem.truth)
    with pytest.raises(ValueError, match=r"sample_weight.*sample_domain"):
        model.score(problem.X, problem.truth, problem.domain)
