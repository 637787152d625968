"""The estimators inside skada's pipelines, scorers and splitters."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.contract.problems import blobs
from tests.contract.subjects import UNSUPERVISED, assert_same_metric, each
from tml import RTML, STML, MetricClassifier, MetricKNN
from tml.evaluation import AdaptationSplit, ReverseValidationScorer, evaluate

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
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_[0].get_estimator().n_components == search.best_params_["rtml__n_components"]


SHIFTED = np.where(TARGET[:, None], X * np.geomspace(0.3, 4, X.shape[1]) + 5, X)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [clone, make_pipeline, skada.make_da_pipeline])
@pytest.mark.parametrize("name", ["CORALAdapter", "OTMappingAdapter", "SubspaceAlignmentAdapter"])
def test_an_adapter_as_the_learner_predicts_as_in_skada(name, wrap, routing):
    adapter = getattr(skada, name)()
    theirs = skada.make_da_pipeline(adapter, KNeighborsClassifier(1))
    theirs.fit(SHIFTED, MASKED.copy(), sample_domain=DOMAIN)
    expected = theirs.predict(SHIFTED, sample_domain=DOMAIN, allow_source=True)
    with config_context(enable_metadata_routing=routing):
        ours = MetricKNN(wrap(adapter)).fit(SHIFTED, MASKED, DOMAIN)
        assert np.array_equal(ours.predict(SHIFTED, DOMAIN), expected)
        assert np.array_equal(ours.predict(SHIFTED[TARGET]), expected[TARGET])


@pytest.mark.parametrize("frozen", [False, True])
def test_an_adapter_adapts_inside_the_calibrated_classifier(frozen):
    adapter = skada.CORALAdapter()
    if frozen:
        adapter = FrozenEstimator(adapter.fit(SHIFTED, MASKED, sample_domain=DOMAIN))
    model = MetricClassifier(adapter).fit(SHIFTED, MASKED, DOMAIN)
    assert model.score(SHIFTED[TARGET], TRUTH[TARGET]) > 0.7
    found, expected = (
        m.kneighbors(SHIFTED[TARGET], 1)[1]
        for m in (model, MetricKNN(adapter, use_transduction=False).fit(SHIFTED, MASKED, DOMAIN))
    )
    assert np.mean(found == expected) > 0.9


def test_an_adapter_that_weighs_rows_is_refused():
    with pytest.raises(ValueError, match="weights"):
        MetricKNN(skada.GaussianReweightAdapter()).fit(X, MASKED, DOMAIN)


@pytest.mark.parametrize("y", [TRUTH, np.array(["a", "b", "c"])[TRUTH]], ids=["numbers", "names"])
def test_evaluation_of_a_skada_pipeline(y):
    bare, piped = (
        evaluate(wrap(MetricKNN(RTML())), SHIFTED, y, DOMAIN, cv=AdaptationSplit()).values
        for wrap in (clone, skada.make_da_pipeline)
    )
    assert np.array_equal(bare, piped)


def test_reverse_validation_of_a_skada_pipeline():
    bare, piped = (
        ReverseValidationScorer()(
            wrap(MetricKNN(RTML())).fit(SHIFTED, MASKED.copy(), sample_domain=DOMAIN), SHIFTED, MASKED, DOMAIN
        )
        for wrap in (clone, skada.make_da_pipeline)
    )
    assert bare == piped


def test_a_plain_pipeline_keeps_target_labels_through_a_search():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), MetricKNN(STML())),
        {"metricknn__n_neighbors": [1]},
        cv=SourceTargetShuffleSplit(2, test_size=0.2, random_state=0),
        scoring=metrics.PredictionEntropyScorer(),
        error_score="raise",
    ).fit(X, PROBLEM.y, sample_domain=DOMAIN)
    assert_same_metric(search.best_estimator_[-1], STML().fit(SCALED.X, PROBLEM.y, DOMAIN))


def test_hidden_target_labels_are_missed():
    with pytest.warns(UserWarning, match="no target row has a label"):
        skada.make_da_pipeline(MetricKNN(RTML(use_target_labels=True))).fit(
            X, TRUTH.copy(), sample_domain=DOMAIN
        )
