"""The estimators inside skada's pipelines, scorers and splitters."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.preprocessing import StandardScaler

from tests.contract.problems import blobs
from tests.contract.subjects import UNSUPERVISED, assert_same_metric, each
from tml import RTML, STML, MetricClassifier, MetricKNN

# Importing skada turns metadata routing on for the whole process.
with config_context():
    skada = pytest.importorskip("skada")
    from skada import metrics
    from skada.model_selection import SourceTargetShuffleSplit

PROBLEM = blobs(n_rows=180)
X, TRUTH, DOMAIN = PROBLEM.X, PROBLEM.truth, np.where(PROBLEM.domain < 0, -2, 1)
MASKED, TARGET = np.where(DOMAIN < 0, -1, TRUTH), DOMAIN < 0
SCALED = PROBLEM.mapped(StandardScaler().fit(X).transform)


@pytest.fixture(autouse=True)
def _routing():
    with config_context(enable_metadata_routing=True):
        yield


@each(UNSUPERVISED)
def test_learner_as_an_adapter(subject):
    pipeline = skada.make_da_pipeline(StandardScaler(), subject.make(), LogisticRegression())
    pipeline.fit(X, MASKED.copy(), sample_domain=DOMAIN)
    learner = subject.fit(SCALED)
    assert_same_metric(pipeline[1].get_estimator(), learner)
    classifier = LogisticRegression().fit(learner.transform(SCALED.X[~TARGET]), TRUTH[~TARGET])
    assert np.array_equal(
        pipeline.predict(PROBLEM.X_new), classifier.predict(learner.transform(SCALED.X_new))
    )


@pytest.mark.parametrize("model", [MetricKNN(RTML()), MetricClassifier()], ids=repr)
def test_classifier_as_the_last_step(model):
    pipeline = skada.make_da_pipeline(StandardScaler(), model)
    pipeline.fit(X, MASKED.copy(), sample_domain=DOMAIN)
    expected = clone(model).fit(SCALED.X, MASKED, DOMAIN)
    assert np.array_equal(pipeline.predict(X, sample_domain=DOMAIN), expected.predict(SCALED.X))
    assert np.allclose(pipeline.predict_proba(X[TARGET]), expected.predict_proba(SCALED.X[TARGET]))
    assert pipeline.score(X, TRUTH, sample_domain=DOMAIN) == expected.score(SCALED.X, TRUTH)


def test_target_labels_reach_a_learner_that_needs_them():
    pipeline = skada.make_da_pipeline(MetricKNN(STML()), mask_target_labels=False)
    pipeline.fit(X, PROBLEM.y.copy(), sample_domain=DOMAIN)
    assert np.array_equal(pipeline.predict(X), MetricKNN(STML()).fit(X, PROBLEM.y, DOMAIN).predict(X))


def classifier():
    return MetricKNN(RTML(), n_neighbors=5).set_score_request(sample_weight=True)


@pytest.mark.parametrize("wrap", [skada.make_da_pipeline, lambda model: model], ids=["pipeline", "bare"])
@pytest.mark.parametrize(
    ("scorer", "low", "high"),
    [
        ("ImportanceWeightedScorer", 0.5, 1),
        ("PredictionEntropyScorer", -np.log(3), 0),
        ("SoftNeighborhoodDensity", 1, np.log(90)),
        ("CircularValidation", 0.5, 1),
        ("MixValScorer", 0.4, 1),
    ],
)
def test_scorers(wrap, scorer, low, high):
    scores = cross_validate(
        wrap(classifier()),
        X,
        MASKED.copy(),
        params={"sample_domain": DOMAIN},
        cv=SourceTargetShuffleSplit(2, test_size=0.5, random_state=0),
        scoring=getattr(metrics, scorer)(**({"random_state": 0} if scorer == "MixValScorer" else {})),
        error_score="raise",
    )["test_score"]
    assert ((low <= scores) & (scores <= high)).all()


@pytest.mark.parametrize("wrap", [skada.make_da_pipeline, lambda model: model], ids=["pipeline", "bare"])
def test_supervised_scorer_gives_the_target_accuracy(wrap):
    model = wrap(classifier()).fit(X, MASKED.copy(), sample_domain=DOMAIN)
    score = metrics.SupervisedScorer()(model, X, MASKED, sample_domain=DOMAIN, target_labels=TRUTH)
    assert score == classifier().fit(X, MASKED, DOMAIN).score(X[TARGET], TRUTH[TARGET])


def test_grid_search_over_a_pipeline():
    search = GridSearchCV(
        skada.make_da_pipeline(RTML(), LogisticRegression()),
        {"rtml__n_components": [1, 4]},
        cv=SourceTargetShuffleSplit(2, test_size=0.5, random_state=0),
        scoring=metrics.DeepEmbeddedValidation(random_state=0),
        error_score="raise",
    ).fit(X, MASKED.copy(), sample_domain=DOMAIN)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"rtml__n_components": 4}
