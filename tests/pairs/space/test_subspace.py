"""The pair learners on wide rows."""

import pickle
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tml
from tests.reference.pair_problems import target_problem
from tests.reference.tasks import related_task
from tml import RDML, STML, TML, MetricKNN, MultiTaskMetric
from tml._numerics.labels.validation import places_in_class
from tml._pairs import transfer
from tml._pairs.loss.pair_sets import neighbor_pairs
from tml._pairs.loss.task import PairOptions, make_task, make_wide_task
from tml._pairs.space.frames import low_rank_fit, rough_space


def wide(seed, n=200, d=600):
    return related_task(seed, n, d, informative=slice(0, 24))


@pytest.fixture(scope="module")
def source():
    return RDML(max_directions=8).fit(*wide(1))


def fitted(kind, source, X, y, **options):
    options = {"max_directions": 8} | options
    if kind is MultiTaskMetric:
        return kind(**options).fit(X, y, np.arange(len(y)) % 2)
    if kind is RDML:
        return kind(**options).fit(X, y)
    return kind(source_metrics=[source], unlabeled=-1, **options).fit(
        X, np.where(np.arange(len(y)) % 5 > 0, y, -1)
    )


def embedded(model, X):
    return (
        model.transform(X, np.zeros(len(X), int))
        if isinstance(model, MultiTaskMetric)
        else model.transform(X)
    )


@pytest.mark.parametrize("kind", [RDML, TML, STML, MultiTaskMetric])
def test_a_wide_model_is_the_same_on_any_threads_and_after_saving(kind, source, tmp_path):
    X, y = wide(0)
    model = fitted(kind, source, X, y, n_threads=1)
    tml.save(model, tmp_path / "model")
    pickled = pickle.dumps(model)
    for other in (
        fitted(kind, source, X, y, n_threads=3),
        pickle.loads(pickled),
        tml.load(tmp_path / "model"),
    ):
        assert_array_equal(embedded(other, X), embedded(model, X))
    components = model.task_components_[0] if kind is MultiTaskMetric else model.components_
    assert_allclose(embedded(model, X), X @ components.T, atol=1e-10)
    assert len(pickled) < components.nbytes / 2
    assert model.duality_gap_ <= model.tol


@pytest.mark.parametrize("kind", [RDML, TML, STML, MultiTaskMetric])
def test_nothing_square_is_built(kind):
    (X, y), source = wide(0, 120, 4000), RDML().fit(*wide(1, 140, 4000))
    tracemalloc.start()
    try:
        embedded(fitted(kind, source, X, y), X)
        assert tracemalloc.get_traced_memory()[1] < 4000**2 * 8 / 2
    finally:
        tracemalloc.stop()


def test_the_subspace_is_as_accurate_as_the_whole_space():
    X, y = related_task(0, 1300, 200, n_classes=10, informative=slice(0, 8))
    plain, default, whole = (
        MetricKNN(learner).fit(X[:300], y[:300]).score(X[300:], y[300:])
        for learner in (None, RDML(), RDML(max_directions=None))
    )
    assert default > whole - 0.02 > plain + 0.1


def test_the_gap_certifies_the_problem_within_the_subspace(monkeypatch):
    pytest.importorskip("cvxpy")
    found, original = [], transfer.tasks_to_solve
    monkeypatch.setattr(transfer, "tasks_to_solve", lambda *given: found.append(original(*given)) or found[0])
    model = RDML(max_directions=3, pairs="all", ridge=0.01, margin=0.5, tol=1e-3, blend=False)
    model.fit(*related_task(0, 25, 10))
    [(_, [task])] = found
    optimum = target_problem(task.X, task.codes, ridge=0.01, margin=0.5, pairs="all")[0].solve()
    assert np.linalg.matrix_rank(model.metric_) <= 3
    assert optimum - 1e-6 <= model.objective_ <= optimum * (1 + model.duality_gap_) + 1e-6


def test_leading_components_and_a_refit_on_narrow_rows():
    X, y = wide(0)
    model = RDML().fit(X, y)
    assert_allclose(RDML(n_components=5).fit(X, y).transform(X), model.transform(X)[:, :5], atol=1e-10)
    assert model.fit(X[:, :4], y).transform(X[:, :4]).shape == (len(X), 4)


def test_the_choice_of_weights_shows_its_progress(capsys):
    model = RDML(verbose=1).fit(*wide(0))
    assert int(re.findall(r"RDML: (\d+)pass", capsys.readouterr().err)[-1]) > model.n_iter_


@pytest.mark.parametrize("rescale", [True, False])
def test_a_wide_task_is_the_exact_one_in_float32(rescale):
    X, y = wide(0, 80, 30)
    X -= X.mean(axis=0)
    options = PairOptions("neighbors", 5, 0.5, rescale)
    rough, exact = make_wide_task(X, y, options), make_task(X, y, options)
    factor = exact.start()
    assert rough.scale == pytest.approx(exact.scale, rel=1e-5)
    assert rough.ridge_unit == pytest.approx(exact.ridge_unit, rel=0.2)
    assert rough.mean_distance(factor) == pytest.approx(exact.mean_distance(factor), rel=1e-5)
    gradients = [task.loss.objective(factor.shape[1], 0.1, 0.0)(factor.ravel())[1] for task in (rough, exact)]
    assert_allclose(*gradients, atol=2e-4)


def test_a_factor_on_the_span_of_few_rows_does_the_same_to_the_rows():
    X, y = wide(0, 100, 250)
    options = PairOptions("neighbors", 5, 0.5, True, rank=8)
    task = make_wide_task(X - X.mean(axis=0), y, options)
    span = rough_space(task, task.X, options)
    assert span.rows.shape == (100, 100)
    factor = low_rank_fit(span.task, 0.02 * task.ridge_unit, 8)
    expected = span.task.X @ factor
    assert_allclose(task.X @ span.frame.factor_out(factor), expected, atol=0.01 * np.abs(expected).max())
    assert_allclose(span.task.loss.distances(), task.loss.distances(), rtol=0.01)
    narrower = make_wide_task(X[:, :150], y, options)
    assert rough_space(narrower, narrower.X, options).task is narrower


def test_many_rows_find_their_neighbours_within_groups():
    X, y = wide(0, 300, 30)
    y[:40] = 5 + np.arange(40) // 2
    found, groups = neighbor_pairs(X, y, 1, 1, most_searched=100), (places_in_class(y) // 16 + y) % 3
    expected = set()
    for rows in (np.flatnonzero(groups == group) for group in range(3)):
        expected |= set(map(tuple, rows[neighbor_pairs(X[rows], y[rows], 1, 1).pairs]))
    assert set(map(tuple, found.pairs)) == expected >= {(row, row + 1) for row in range(0, 40, 2)}
