"""The estimators inside scikit-learn's pipelines and searches."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.contract.problems import blobs
from tests.contract.subjects import FIT_ON_ROWS, TRANSFORMERS, assert_close, assert_same_metric, each
from tests.contract.test_containers import as_pandas, as_polars
from tml import RDML, RTML, TML, MetricKNN, MultiTaskMetric

PROBLEM = blobs()
X, Y, DOMAIN = PROBLEM.X, PROBLEM.y, PROBLEM.domain
SCALED = PROBLEM.mapped(StandardScaler().fit(X).transform)


@each(FIT_ON_ROWS)
def test_pipeline_hands_on_sample_domain(subject):
    expected = subject.fit(SCALED)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(StandardScaler(), subject.make()).fit(X, Y, sample_domain=DOMAIN)
    named = make_pipeline(StandardScaler(), subject.make())
    named.fit(X, Y, **{f"{subject.name.lower()}__sample_domain": DOMAIN})
    assert_same_metric(routed[-1], expected)
    assert_same_metric(named[-1], expected)


@each([subject for subject in TRANSFORMERS if subject in FIT_ON_ROWS])
def test_learner_in_front_of_another_classifier(subject):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(subject.make(), KNeighborsClassifier(1))
        pipeline.fit(X, PROBLEM.truth, sample_domain=DOMAIN)
        tasks = {"sample_domain": DOMAIN} if subject.cls is MultiTaskMetric else {}
        assert np.array_equal(pipeline.predict(X, **tasks), PROBLEM.truth)
    assert_close(
        pipeline[0].transform(X, **tasks), subject.fit(PROBLEM.but(y=PROBLEM.truth)).transform(X, **tasks)
    )


@pytest.mark.parametrize("routing", [False, True])
def test_pipeline_inside_the_classifier(routing):
    with config_context(enable_metadata_routing=routing):
        model = MetricKNN(make_pipeline(StandardScaler(), RTML())).fit(X, Y, sample_domain=DOMAIN)
        predicted = model.predict(PROBLEM.X_new)
    assert np.array_equal(predicted, MetricKNN(RTML()).fit(SCALED.X, Y, DOMAIN).predict(SCALED.X_new))


def test_search_routes_each_rows_task_to_the_score():
    cv, model = KFold(2, shuffle=True, random_state=0), MetricKNN(MultiTaskMetric())
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"n_neighbors": [1]}, cv=cv, error_score="raise", refit=False)
        search.fit(X, Y, sample_domain=DOMAIN)
    expected = [
        model.fit(X[train], Y[train], DOMAIN[train]).score(X[test], Y[test], sample_domain=DOMAIN[test])
        for train, test in cv.split(X)
    ]
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_sources_in_a_parameter_grid():
    source = RDML().fit(X, PROBLEM.truth)

    def search(candidates):
        grid = {"learner__source_metrics": candidates}
        model = GridSearchCV(MetricKNN(TML()), grid, cv=2, error_score="raise", refit=False)
        return model.fit(X, PROBLEM.truth).cv_results_["mean_test_score"]

    as_matrix, frozen = search([[source.metric_], [FrozenEstimator(source)]])
    assert as_matrix == frozen
    with pytest.raises(ValueError, match="FrozenEstimator"):
        search([[source]])


@pytest.mark.parametrize(("library", "framed"), [("pandas", as_pandas), ("polars", as_polars)])
def test_frames_flow_through_a_whole_pipeline(library, framed):
    frames, names = framed(PROBLEM), ["column 0", "column 2", "column 4"]
    with config_context(transform_output=library, enable_metadata_routing=True):
        columns = make_column_transformer((StandardScaler(), names))
        pipeline = make_pipeline(columns, TML(n_components=2), MetricKNN(RDML()))
        pipeline.fit(frames.X, frames.y, sample_domain=frames.domain)
        assert list(pipeline[:-1].transform(frames.X_new).columns) == ["tml0", "tml1"]
        predicted = pipeline.predict(frames.X_new)
    learner = TML(n_components=2).fit(SCALED.X[:, ::2], Y, DOMAIN)
    expected = MetricKNN(RDML()).fit(learner.transform(SCALED.X[:, ::2]), Y, DOMAIN)
    assert np.array_equal(predicted, expected.predict(learner.transform(SCALED.X_new[:, ::2])))


def test_sparse_text_features():
    random = np.random.default_rng(0)
    y = np.arange(60) % 3
    texts = [" ".join([f"topic{label}", *(f"word{n}" for n in random.integers(200, size=12))]) for label in y]
    assert sp.issparse(TfidfVectorizer().fit_transform(texts))
    predicted = cross_val_predict(make_pipeline(TfidfVectorizer(), MetricKNN(RDML())), texts, y, cv=2)
    plain = cross_val_predict(make_pipeline(TfidfVectorizer(), MetricKNN()), texts, y, cv=2)
    assert np.mean(predicted == y) > np.mean(plain == y) + 0.1
