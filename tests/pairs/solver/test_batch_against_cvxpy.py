import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from tests.reference.pair_problems import hinge_loss, multitask_problem, target_problem
from tests.reference.tasks import blobs, random_metric
from tml import RDML, STML, TML, MultiTaskMetric, local_scaling_graph
from tml._pairs.loss import task

pytest.importorskip("cvxpy")
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
EXACT = {"scale": None, "tol": 1e-6}


def optimum(problem_and_metric):
    return problem_and_metric[0].solve(solver="CLARABEL")


def assert_certified(model, best, constant=0.0):
    cvxpy_error = 1e-8 + 1e-6 * best
    assert -cvxpy_error < model.objective_ - best <= model.duality_gap_ * (best - constant) + cvxpy_error
    assert model.duality_gap_ <= model.tol


def constant_of(sources, weight):
    return weight / 2 * len(sources) * sum(np.vdot(source, source) for source in sources)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    ridge=st.sampled_from([1e-4, 1e-2, 1.0]),
    margin=st.sampled_from([0.0, 0.5, 1.5]),
    pairs=st.sampled_from(["all", "balanced", "neighbors"]),
    spread=st.sampled_from([0.3, 3.0]),
)
def test_rdml_reaches_the_optimum(seed, ridge, margin, pairs, spread):
    X, y = blobs(seed, spread=spread)
    problem = {"ridge": ridge, "margin": margin, "pairs": pairs}
    model = RDML(**problem, **EXACT).fit(X, y)
    assert_certified(model, optimum(target_problem(X, y, **problem)))
    stated = hinge_loss(X, y, model.metric_, margin, pairs) + ridge / 2 * np.sum(model.metric_**2)
    assert model.objective_ == pytest.approx(stated, rel=1e-9)


@pytest.mark.parametrize("n_sources", [1, 2, 6])
@pytest.mark.parametrize("weight", [1e-4, 3e-3, 1.0])
def test_tml_reaches_the_optimum(n_sources, weight):
    X, y = blobs(n_sources)
    sources = [random_metric(seed, rank=4 - seed % 4) for seed in range(n_sources)]
    problem = {"ridge": 1e-3, "margin": 0.5, "pairs": "all", "transfer_weight": weight}
    model = TML(source_metrics=sources, **problem, **EXACT).fit(X, y)
    assert_certified(
        model, optimum(target_problem(X, y, sources=sources, **problem)), constant_of(sources, weight)
    )
    if weight == 1:
        flat = np.array(sources).reshape(n_sources, -1).T
        outside = model.metric_.ravel() - flat @ np.linalg.lstsq(flat, model.metric_.ravel())[0]
        assert np.linalg.norm(outside) < 1e-4 * np.linalg.norm(model.metric_)


def test_tml_in_the_span_of_few_rows_is_optimal_in_the_whole_space():
    X, y = blobs(0, n=4, d=7, n_classes=2)
    sources = [random_metric(seed, d=7, rank=1) for seed in range(2)]
    problem = {"ridge": 1e-2, "margin": 0.5, "pairs": "balanced", "transfer_weight": 1e-3}
    model = TML(source_metrics=sources, **problem, **EXACT).fit(X, y)
    assert_certified(
        model, optimum(target_problem(X, y, sources=sources, **problem)), constant_of(sources, 1e-3)
    )


@pytest.mark.parametrize("max_iter", [1, 3, 10, 20, 40])
@pytest.mark.parametrize("weight", [1e-3, 0.3])
def test_an_early_gap_is_never_below_the_true_one(max_iter, weight):
    X, y = blobs(3)
    sources = [random_metric(0), random_metric(1)]
    problem = {"ridge": 1e-3, "margin": 0.5, "pairs": "all", "transfer_weight": weight}
    with pytest.warns(ConvergenceWarning, match="gap"):
        model = TML(source_metrics=sources, scale=None, tol=1e-12, max_iter=max_iter, **problem).fit(X, y)
    best = optimum(target_problem(X, y, sources=sources, **problem))
    assert model.n_iter_ == max_iter
    assert (model.objective_ - best) / (best - constant_of(sources, weight)) <= model.duality_gap_


@pytest.mark.parametrize("pairs", ["all", "balanced"])
def test_tiles_reach_the_optimum_of_the_list(pairs, monkeypatch):
    X, y = blobs(1, n=80)
    model = TML(source_metrics=[random_metric(0)], ridge=1e-3, transfer_weight=1e-3, pairs=pairs, tol=1e-6)
    listed = model.fit(X, y).objective_, model.metric_
    monkeypatch.setattr(task, "_MOST_LISTED_ROWS", 10)
    model.fit(X, y)
    assert model.objective_ == pytest.approx(listed[0], rel=2e-6)
    assert np.linalg.norm(model.metric_ - listed[1]) < 1e-2 * np.linalg.norm(listed[1])


@pytest.mark.parametrize("n_sources", [0, 2])
def test_stml_reaches_the_optimum(n_sources):
    X, y = blobs(5, n=50)
    sources = [random_metric(seed) for seed in range(n_sources)]
    graph = local_scaling_graph(X, 5).toarray()
    scatter = X.T @ (np.diag(graph.sum(axis=1)) - graph) @ X
    problem = {"ridge": 1e-3, "margin": 0.5, "pairs": "all", "transfer_weight": 1e-3}
    model = STML(
        source_metrics=sources, manifold_weight=2e-3, n_neighbors=5, self_training=False, **problem, **EXACT
    )
    model.fit(X, np.where(np.arange(50) < 24, y, -1))
    best = optimum(target_problem(X[:24], y[:24], sources=sources, linear=2e-3 * scatter, **problem))
    assert_certified(model, best, constant_of(sources, 1e-3))


@pytest.mark.parametrize("weight", [1e-4, 1e-2, 0.3])
def test_multitask_reaches_the_optimum(weight):
    tasks = [blobs(0, n=20), blobs(1, n=14, n_classes=2), blobs(2, n=24, n_classes=4)]
    problem = {"ridge": 1e-3, "margin": 0.5, "pairs": "all", "transfer_weight": weight}
    X, y = (np.concatenate(parts) for parts in zip(*tasks, strict=True))
    model = MultiTaskMetric(**problem, **EXACT).fit(X, y, np.repeat([-1, 0, 4], [20, 14, 24]))
    assert_certified(model, optimum(multitask_problem(tasks, **problem)))
    flat = model.metrics_.reshape(3, -1)
    root = model.task_covariance_ * np.linalg.norm(flat, "nuc")
    np.testing.assert_allclose(root @ root, flat @ flat.T, rtol=1e-6, atol=1e-9)
