"""The estimators inside scikit-learn's pipelines and searches."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.utils import estimator_html_repr

from tests.contract.problems import blobs
from tests.contract.subjects import (
    ALL,
    FIT_ON_ROWS,
    TRANSFORMERS,
    assert_close,
    assert_mostly_equal,
    assert_same_metric,
    cases,
    each,
    fitted,
)
from tests.contract.test_containers import as_pandas, as_polars
from tml import RDML, RTML, TML, MetricClassifier, MetricKNN, MultiTaskMetric
from tml._inputs.sources import Columns, check_source_factors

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


SHAPES = {
    "first": lambda learner: make_pipeline(learner, FunctionTransformer()),
    "nested": lambda learner: make_pipeline(FunctionTransformer(), make_pipeline("passthrough", learner)),
    "nested first": lambda learner: make_pipeline(make_pipeline(learner), FunctionTransformer()),
}


@cases("shape", SHAPES)
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("learner", [TML, RTML])
@pytest.mark.parametrize("classifier", [MetricKNN, MetricClassifier])
def test_domains_reach_any_step(classifier, learner, routing, shape):
    y = np.where(Y < 0, -1, Y + 10 * (DOMAIN < 0) * (learner is TML))
    expected = classifier(learner(), unlabeled=-1).fit(X, y, DOMAIN)
    with config_context(enable_metadata_routing=routing):
        model = classifier(shape(learner()), unlabeled=-1).fit(X, y, DOMAIN)
        assert_mostly_equal(model.predict(PROBLEM.X_new, -1), expected.predict(PROBLEM.X_new))
    assert np.array_equal(model.classes_, expected.classes_)
    assert_close(model.learner_.transform(X), expected.learner_.transform(X))


def test_a_cached_step_still_names_the_rows_that_answer(tmp_path):
    pipeline = make_pipeline(TML(), FunctionTransformer(), memory=str(tmp_path))
    for _ in range(2):
        model = MetricKNN(pipeline).fit(X, PROBLEM.truth + 10 * (DOMAIN < 0), DOMAIN)
        assert model.classes_.min() == 10


def test_a_request_under_another_name_covers_transform():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(TML().set_fit_request(sample_domain="site"), FunctionTransformer())
        assert_close(pipeline.fit_transform(X, Y, site=DOMAIN), TML().fit(X, Y, DOMAIN).transform(X))


@each([subject for subject in TRANSFORMERS if subject.cls is not MultiTaskMetric])
def test_transform_accepts_domains(subject):
    model = fitted(subject, PROBLEM)
    with config_context(enable_metadata_routing=True):
        assert np.array_equal(make_pipeline(model).transform(X, sample_domain=DOMAIN), model.transform(X))


FOREIGN_SOURCES = {
    "whitened": PCA(4, whiten=True),
    "discriminant": LinearDiscriminantAnalysis(),
    "pipeline": make_pipeline(SimpleImputer(), StandardScaler(), make_pipeline(PCA(5), RDML())),
}


@cases("source", FOREIGN_SOURCES)
def test_a_source_is_the_metric_of_its_transform(source):
    frame = as_pandas(PROBLEM).X * np.geomspace(1, 100, X.shape[1]) + 1e4
    source = clone(source).fit(frame, PROBLEM.truth)
    [factor] = check_source_factors([FrozenEstimator(source)], Columns(X.shape[1]))
    assert_close(pdist(frame.to_numpy() @ factor), pdist(source.transform(frame)))


def test_a_source_that_is_not_linear_is_named():
    with pytest.raises(ValueError, match=r"Normalizer .* no linear metric"):
        TML(source_metrics=[make_pipeline(Normalizer(), PCA()).fit(X)]).fit(X, Y, DOMAIN)


@each(ALL)
def test_a_notebook_builds_nothing(subject, monkeypatch):
    model, reads = fitted(subject, PROBLEM), []
    for name in ("metric_", "metrics_"):
        monkeypatch.setattr(subject.cls, name, property(reads.append), raising=False)
    assert subject.name in estimator_html_repr(make_pipeline(model))
    assert not reads
