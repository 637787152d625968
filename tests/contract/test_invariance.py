"""Row order, units and threads do not reach the result, and no call changes its arguments."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from tests.contract.problems import blobs, real
from tests.contract.subjects import (
    ALL,
    CLASSIFIERS,
    EUCLIDEAN,
    FIT_ON_ROWS,
    TRANSFORMERS,
    WITH_SOURCES,
    assert_close,
    assert_mostly_equal,
    assert_same_metric,
    cases,
    each,
    fitted,
    index_pairs,
    learner_of,
    nearest_rows,
    output,
    predict,
    target_of,
)
from tml import MetricClassifier, OnlineTML, local_scaling_graph, pair_hinge_loss
from tml.baselines import JDA, TCA


@each(FIT_ON_ROWS)
def test_row_order(subject, problem):
    reference = subject.classifier(problem)
    target_first = np.argsort(problem.domain, kind="stable")
    for order in (target_first, np.random.default_rng(0).permutation(len(problem.y))):
        model = subject.classifier(problem.rows(order))
        assert_mostly_equal(predict(model, problem.X_new), predict(reference, problem.X_new))
        if isinstance(model, MetricClassifier):
            assert_close(output(model, problem.X_new), output(reference, problem.X_new), 1e-3)
            continue
        found, expected = (
            knn.kneighbors(problem.X_new, sample_domain=target_of(problem.X_new))[1]
            for knn in (model, reference)
        )
        assert_mostly_equal(problem.X[order][found], problem.X[expected])
        if hasattr(model.learner_, "transduction_"):
            assert_mostly_equal(model.learner_.transduction_, reference.learner_.transduction_[order])


@each(FIT_ON_ROWS)
def test_row_order_when_solved_tightly(subject):
    problem = blobs()
    shuffled = problem.rows(np.random.default_rng(0).permutation(len(problem.y)))
    assert_same_metric(subject.fit(shuffled, **subject.tight()), subject.fit(problem, **subject.tight()))


def assert_same_neighbors(model, changed, reference, problem):
    assert_mostly_equal(
        problem.X[nearest_rows(model, changed)] @ np.sqrt(np.arange(1, problem.width + 1)),
        problem.X[nearest_rows(reference, problem)] @ np.sqrt(np.arange(1, problem.width + 1)),
    )


@each(ALL)
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_units(subject, factor, problem):
    scaled = problem.mapped(lambda X: factor * X)
    assert_same_neighbors(subject.fit(scaled), scaled, fitted(subject, problem), problem)


# JDA and TCA scale their input rows to unit length, as published, so the origin matters to them.
@each([subject for subject in EUCLIDEAN if subject.cls not in (JDA, TCA)])
def test_origin(subject, problem):
    moved = problem.mapped(lambda X: X + 1e6)
    assert_same_neighbors(subject.fit(moved), moved, fitted(subject, problem), problem)


def random_metrics(width, count=2):
    return [factor @ factor.T for factor in np.random.default_rng(0).normal(size=(count, width, 2 * width))]


@each(WITH_SOURCES)
def test_size_of_one_source(subject, problem):
    first, second = random_metrics(problem.width)
    model, reference = (subject.fit(problem, source_metrics=[size * first, second]) for size in (1000, 1))
    assert_same_neighbors(model, problem, reference, problem)


def accuracy(subject, problem):
    if subject.cls is OnlineTML:
        return np.mean(problem.truth[nearest_rows(subject.fit(problem), problem)] == problem.y_new)
    return np.mean(predict(subject.classifier(problem), problem.X_new) == problem.y_new)


@each([subject for subject in TRANSFORMERS if subject in EUCLIDEAN])
@pytest.mark.slow
def test_raw_wine(subject):
    """One row is 1.7 points of a split, so this takes the mean of several."""
    losses = []
    for raw in (real("wine", seed) for seed in range(4)):
        standardised = raw.mapped(lambda X, raw=raw: (X - raw.X.mean(axis=0)) / raw.X.std(axis=0))
        losses.append(accuracy(subject, standardised) - accuracy(subject, raw))
    assert np.mean(losses) <= 0.01


@pytest.fixture(scope="module")
def many_tiles():
    return blobs(n_rows=2400, width=8, n_classes=4)


@each(ALL)
@pytest.mark.slow
def test_thread_count(subject, many_tiles):
    results = []
    for n_threads in (1, 3):
        params = {"n_threads": n_threads, "random_state": 1}
        with threadpool_limits(min(n_threads, 2)):
            model = subject.fit(many_tiles, **{name: params[name] for name in params if subject.takes(name)})
        if isinstance(model, CLASSIFIERS):
            model.set_params(n_threads=n_threads)
        results.append(output(model, many_tiles.X))
    assert_close(*results, 1e-10)


def assert_unchanged(arguments, call):
    before = copy.deepcopy(arguments)
    call()
    for argument, original in zip(arguments, before, strict=True):
        if sp.issparse(argument):
            argument, original = ((matrix.data, matrix.indices) for matrix in (argument, original))
        np.testing.assert_equal(argument, original)


def unsorted_csr(X):
    matrix = sp.csr_matrix(X[:, ::-1])
    return sp.csr_matrix((matrix.data, X.shape[1] - 1 - matrix.indices, matrix.indptr), X.shape)


@each(ALL)
@cases("form", {"dense": np.copy, "sparse": unsorted_csr})
def test_arguments_are_unchanged(subject, form, problem):
    own = copy.deepcopy(problem).mapped(form)
    pairs, sources = problem.X[:20].reshape(10, 2, -1).copy(), random_metrics(problem.width)

    def use():
        model = subject.fit(own, **({"source_metrics": sources} if subject in WITH_SOURCES else {}))
        output(model, own.X_new)[:] = 0
        if hasattr(learner_of(model), "pair_distance"):
            learner_of(model).pair_distance(pairs)
        if isinstance(model, CLASSIFIERS):
            model.score(own.X_new, own.y_new)

    assert_unchanged([own.X, own.y, own.domain, own.X_new, own.y_new, pairs, *sources], use)


def test_arguments_of_streams_and_functions_are_unchanged(problem):
    X, y, (indices, signs) = problem.X.copy(), problem.truth.copy(), index_pairs(problem)
    points, [metric] = X[indices], random_metrics(problem.width, 1)

    def use():
        for batch_size in (1, "auto"):
            model = OnlineTML(init=metric, batch_size=batch_size, preprocessor=X)
            model.partial_fit(points, signs).partial_fit(indices, signs).calibrate_threshold(points, signs)
        pair_hinge_loss(X, y, metric, margin=0.5)
        local_scaling_graph(X, 3)

    assert_unchanged([X, y, indices, signs, points, metric], use)


@each(ALL)
def test_model_shares_no_memory_with_x(subject, problem):
    own = problem.but(X=problem.X.copy())
    model = subject.fit(own)
    own.X[:] = 0
    assert_close(output(model, problem.X_new), output(fitted(subject, problem), problem.X_new))
