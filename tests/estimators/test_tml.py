import numpy as np
import pytest

from tests.reference.pair_problems import hinge_loss
from tests.reference.tasks import blobs, random_metric, related_task
from tml import RDML, STML, TML, MetricKNN, MultiTaskMetric


@pytest.fixture(scope="module")
def related():
    return [RDML().fit(*related_task(seed, 200)).metric_ for seed in (1, 2)]


@pytest.fixture(scope="module")
def misleading():
    return RDML().fit(*related_task(3, 200, informative=slice(8, 12))).metric_


def accuracy(learner, count=15):
    tasks = [related_task(seed, 400) for seed in range(10, 15)]
    return np.mean(
        [MetricKNN(learner).fit(X[:count], y[:count]).score(X[count:], y[count:]) for X, y in tasks]
    )


def test_related_sources_beat_the_target_alone(related):
    assert accuracy(TML(source_metrics=related)) > accuracy(RDML()) + 0.05 > accuracy(None) + 0.1


def test_a_misleading_source_does_little_harm(misleading):
    assert accuracy(TML(source_metrics=[misleading]), 30) > accuracy(RDML(), 30) - 0.02


def test_relevance_and_blend_single_out_the_misleading_source(related, misleading):
    model = TML(source_metrics=[*related, misleading]).fit(*related_task(0, 40))
    assert model.source_relevance_[:2].min() > 0.3 > 0.1 > model.source_relevance_[2]
    assert model.blend_[2] < 0.02
    assert model.blend_.sum() == pytest.approx(1)
    assert model.task_covariance_.shape == (4, 4)
    assert np.trace(model.task_covariance_) == pytest.approx(1)


def test_the_identity_has_no_relevance():
    assert TML(source_metrics=[3 * np.eye(4)]).fit(*blobs(0)).source_relevance_ == [0]


@pytest.mark.parametrize("learner", [TML, STML])
@pytest.mark.parametrize("blend", ["auto", False])
def test_passing_the_weights_back_repeats_the_fit(related, learner, blend):
    X, y = related_task(0, 60)
    y[30:] = -1
    model = learner(source_metrics=related, blend=blend, unlabeled=-1).fit(X, y)
    metric, objective = model.metric_, model.objective_
    names = [name for name in ("ridge", "transfer_weight", "manifold_weight") if hasattr(model, name)]
    model.set_params(**{name: getattr(model, name + "_") for name in names}).fit(X, y)
    np.testing.assert_array_equal(model.metric_, metric)
    assert model.objective_ == objective


def test_rescaled_units_give_the_pairs_a_mean_squared_distance_of_one():
    X, y = blobs(0)
    scale = np.sqrt(2 * X.var(axis=0, ddof=1).sum())
    automatic = RDML(pairs="all", ridge=0.01, tol=1e-8, blend=False).fit(X, y)
    by_hand = RDML(pairs="all", ridge=0.01, tol=1e-8, scale=None).fit(X / scale, y)
    assert automatic.objective_ == pytest.approx(by_hand.objective_)
    np.testing.assert_allclose(automatic.metric_ * scale**2, by_hand.metric_, atol=1e-4)


def test_without_sources_or_transfer_it_is_rdml(related):
    X, y = related_task(0, 40)
    np.testing.assert_array_equal(TML().fit(X, y).metric_, RDML().fit(X, y).metric_)
    unweighted = TML(source_metrics=related, transfer_weight=0, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(unweighted.metric_, RDML(tol=1e-10).fit(X, y).metric_, atol=1e-5)


def test_source_rows_act_as_their_rdml_metric():
    (X_source, y_source), (X, y) = related_task(1, 100, n_classes=7), related_task(0, 20)
    given = TML(source_metrics=[RDML().fit(X_source, y_source)]).fit(X, y)
    knn = MetricKNN(TML()).fit(
        np.vstack([X_source, X]), np.r_[y_source, y], sample_domain=np.repeat([3, -1], [100, 20])
    )
    np.testing.assert_allclose(knn.learner_.metric_, given.metric_, atol=1e-6)
    assert knn.kneighbors(X_source, n_neighbors=3)[1].min() >= 100


def test_one_row_a_class_falls_back_on_the_sources(related):
    X, y = related_task(0, 200)
    with pytest.warns(UserWarning, match="mean of its sources.*singleton"):
        mixed, bare, plain = (
            MetricKNN(learner).fit(X[:5], y[:5]).score(X, y)
            for learner in (TML(source_metrics=related), TML(source_metrics=related, blend=False), None)
        )
    assert bare > plain + 0.2
    assert mixed > plain + 0.1


def test_wide_rows_are_solved_in_their_span():
    source = RDML().fit(*related_task(1, 20, d=5000))
    model = TML(source_metrics=[source]).fit(*related_task(0, 20, d=5000))
    assert len(model.components_) <= 38
    assert model.duality_gap_ <= 1e-2


def test_a_third_of_the_rows_gives_most_of_the_gain():
    plain, sampled, whole = (accuracy(learner, 300) for learner in (None, RDML(max_samples=100), RDML()))
    assert plain + 0.7 * (whole - plain) < sampled != whole


@pytest.mark.parametrize("learner", [RDML, TML, STML, MultiTaskMetric])
def test_the_bayesian_objective_never_rises(learner):
    X, y = blobs(0, n=40)
    model = learner(pairs="all", scale=None, prior_shape=0.5, prior_rate=20.0, tol=1e-9)
    names = {"ridge", "transfer_weight", "manifold_weight"} & set(model.get_params())
    model.set_params(**dict.fromkeys(names, "bayes"))
    if hasattr(model, "source_metrics"):
        model.set_params(source_metrics=[random_metric(0), random_metric(1)])
    objectives = model.fit(X, y, np.arange(40) % 2 - 2).history_["objective"]
    assert len(objectives) > 1
    assert (np.diff(objectives) <= 0).all()


@pytest.mark.parametrize(("prior_count", "n_values"), [("printed", 4 * 3), ("corrected", 16 * 3)])
def test_bayesian_weights_and_objective_follow_the_paper(prior_count, n_values):
    X, y = blobs(0)
    sources = [random_metric(0), random_metric(1)]
    weights = {"ridge": "bayes", "transfer_weight": "bayes", "prior_shape": 2.0, "prior_rate": 3000.0}
    model = TML(source_metrics=sources, pairs="all", scale=None, tol=1e-9, **weights)
    model.set_params(prior_count=prior_count).fit(X, y)
    flat = np.reshape([*sources, model.metric_], (3, -1))
    norm = 3000 + np.sum(model.metric_**2) / 2
    trace = 3000 + np.trace(np.linalg.solve(model.task_covariance_, flat @ flat.T)) / 2
    assert model.ridge_ == pytest.approx((2 + 16 / 2) / norm)
    assert model.transfer_weight_ == pytest.approx((2 + n_values / 2) / trace)
    stated = hinge_loss(X, y, model.metric_, 0.5) + 10 * np.log(norm) + (2 + n_values / 2) * np.log(trace)
    assert model.history_["objective"][-1] == pytest.approx(stated)


def test_the_online_solver_learns(related):
    assert accuracy(TML(source_metrics=related, solver="online", blend=False), 40) > accuracy(None, 40) + 0.05


SOCP = {"ridge": 1e-3, "transfer_weight": 1e-3, "scale": None, "pairs": "all"}


@pytest.mark.parametrize("seeds", [(0,), (0, 1), (0, 0)])
def test_the_socp_gives_a_valid_covariance_and_no_lower_objective(seeds):
    sources = [random_metric(seed) for seed in seeds]
    model = TML(source_metrics=sources, covariance_solver="socp", **SOCP).fit(*blobs(0))
    exact = TML(source_metrics=sources, tol=1e-6, **SOCP).fit(*blobs(0))
    assert np.linalg.eigvalsh(model.task_covariance_)[0] > 0
    assert np.trace(model.task_covariance_) == pytest.approx(1)
    assert exact.objective_ - 1e-6 <= model.objective_ < 2 * exact.objective_


@pytest.mark.parametrize(
    "idle", [{"learning_rate": 0.1}, {"prior_rate": 2.0}, {"pairs": "all", "n_pair_neighbors": 3}]
)
def test_a_parameter_without_effect_is_refused(idle):
    with pytest.raises(ValueError, match="no effect"):
        TML(**idle).fit(*blobs(0))


@pytest.mark.parametrize("size", [1e-160, 1e-200, 1e-320])
def test_a_source_too_small_to_square_is_named_unless_it_is_rescaled(size):
    y = np.arange(60) % 3
    X, source = np.random.default_rng(0).normal(size=(60, 5)) + np.eye(3, 5)[y], np.eye(5)
    for learner in (TML(scale=None), TML.as_published(), STML(scale=None)):
        with pytest.raises(ValueError, match="source metrics are so small"):
            learner.set_params(source_metrics=[size * source]).fit(X, y)
    small, usual = (TML(source_metrics=[each]).fit(X, y).metric_ for each in (size * source, source))
    np.testing.assert_allclose(small, usual, atol=1e-3)
