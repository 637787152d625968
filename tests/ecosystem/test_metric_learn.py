"""What users of metric-learn expect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone, is_classifier
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_score

import tml
from tests.contract.problems import blobs
from tests.contract.subjects import TRANSFORMERS, assert_close, each, fit, index_pairs, learner_of
from tml.baselines import ITML

PROBLEM = blobs()
X, TRUTH = PROBLEM.X, PROBLEM.truth
PAIRS, SIGNS = (part[:400] for part in index_pairs(PROBLEM))
verifiers = pytest.mark.parametrize("cls", [tml.OnlineTML, tml.RankingTML, ITML])


@each(TRANSFORMERS)
def test_get_metric_keeps_the_distance_of_its_fit(subject):
    model = subject.fit(PROBLEM)
    distance = model.get_metric(-1) if subject.cls is tml.MultiTaskMetric else model.get_metric()
    expected = pdist(learner_of(model).transform(X[:5]))
    fit(model, PROBLEM.mapped(lambda rows: rows[:, ::-1]))
    assert_allclose(pdist(X[:5], distance), expected)
    assert distance(X[0], list(X[1]), squared=True) == pytest.approx(expected[0] ** 2)
    with pytest.raises(ValueError, match="features"):
        distance(X[0], X[1, 1:])


@verifiers
def test_set_threshold(cls, tmp_path):
    model = cls(preprocessor=X).fit(PAIRS, SIGNS)
    distances = model.pair_distance(PAIRS)
    tml.save(model.set_threshold(limit := np.quantile(distances, 0.2)), tmp_path / "model.tml")
    assert_array_equal(tml.load(tmp_path / "model.tml").predict(X[PAIRS]), np.where(distances < limit, 1, -1))
    with pytest.raises(ValueError, match="threshold"):
        model.set_threshold(np.nan)


@verifiers
def test_calibration_params(cls):
    options = {"strategy": "max_tnr", "min_rate": 0.99}
    model = cls(preprocessor=X).fit(PAIRS, SIGNS, calibration_params=options)
    threshold = model.threshold_
    assert threshold == clone(model).fit(PAIRS, SIGNS).calibrate_threshold(PAIRS, SIGNS, **options).threshold_
    for wrong in ({"rate": 1}, {"strategy": "max_tnr"}):
        with pytest.raises(ValueError, match="min_rate"):
            model.fit(PAIRS[:50], SIGNS[:50], calibration_params=wrong)
    assert model.threshold_ == threshold


@verifiers
def test_scikit_learn_sees_a_classifier(cls):
    model, order = cls(preprocessor=X), np.argsort(SIGNS)
    assert cross_val_score(model, PAIRS[order], SIGNS[order], cv=3, error_score="raise").min() > 0.7
    tuned = TunedThresholdClassifierCV(model, cv=2, thresholds=20).fit(PAIRS, SIGNS)
    assert np.mean(tuned.predict(PAIRS) == SIGNS) > 0.7


def test_itml_takes_points_or_indices_and_returns_to_rows():
    model = ITML().fit(X[PAIRS].tolist(), SIGNS > 0)
    indexed = ITML(preprocessor=X).fit(PAIRS, SIGNS)
    assert np.corrcoef(model.pair_distance(X[PAIRS]), indexed.pair_distance(PAIRS))[0, 1] > 0.99
    assert model.predict(X[PAIRS]).dtype == bool
    model.fit(X, TRUTH)
    assert not any([is_classifier(model), hasattr(model, "predict"), hasattr(model, "threshold_")])


def test_itml_with_a_prior_reaches_the_optimum():
    cp = pytest.importorskip("cvxpy")
    rows, pairs, signs = X[:, :3], PAIRS[:30], SIGNS[:30]
    prior = np.array([[2.0, 0.5, 0], [0.5, 1, 0], [0, 0, 0.3]])
    model = ITML(prior=prior, preprocessor=rows, bounds=(1, 9), slack_weight=0.5, tol=1e-9).fit(pairs, signs)
    metric, ratios = cp.Variable((3, 3), PSD=True), cp.Variable(len(pairs))
    differences = rows[pairs[:, 0]] - rows[pairs[:, 1]]
    squares = cp.sum(cp.multiply(differences @ metric, differences), axis=1)
    cost = (
        cp.trace(metric @ np.linalg.inv(prior)) - cp.log_det(metric) + 0.5 * cp.sum(ratios - cp.log(ratios))
    )
    limits = [cp.multiply(signs, squares - cp.multiply(np.where(signs > 0, 1, 9), ratios)) <= 0]
    cp.Problem(cp.Minimize(cost), limits).solve(solver="CLARABEL")
    assert_close(model.metric_, metric.value, 1e-3)


def test_priors_of_itml_on_rows():
    def metric(prior):
        return ITML(prior=prior, slack_weight=1e-9).fit(X, TRUTH).metric_

    assert_close(metric("covariance"), np.linalg.inv(np.cov(X.T)), 1e-4)
    source = tml.RDML(n_components=2).fit(X, TRUTH)
    assert_close(metric(source), source.metric_, 1e-4)
    with pytest.raises(ValueError, match="prior has shape"):
        metric(np.eye(2))


def test_itml_names_pairs_with_a_far_point():
    points = X[PAIRS]
    points[7, 0, 0] = -9999
    with pytest.warns(UserWarning, match="pairs of X lie far out.*: 7"):
        model = ITML().fit(points, SIGNS)
    assert_close(model.metric_, ITML().fit(np.delete(points, 7, axis=0), np.delete(SIGNS, 7)).metric_)


@pytest.mark.parametrize("prior", ["identity", "covariance"])
def test_itml_has_one_result_for_indices_and_for_their_points(prior):
    by_index, by_point = (
        ITML(prior=prior, preprocessor=X).fit(PAIRS, SIGNS),
        ITML(prior=prior).fit(X[PAIRS], SIGNS),
    )
    assert_array_equal(by_index.bounds_, by_point.bounds_)
    assert_array_equal(by_index.metric_, by_point.metric_)
