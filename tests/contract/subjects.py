"""Every public estimator behind one way to fit it and to read its result."""

from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tml import (
    RDML,
    RTML,
    STML,
    TML,
    MetricClassifier,
    MetricKNN,
    MultiTaskMetric,
    OnlineTML,
    RankingTML,
    draw_pairs,
)
from tml.baselines import CDML, GFK, ITML, JDA, LDML, MSDA, TCA

N_PAIRS, N_MATCHES = 1500, 200
CLASSIFIERS = (MetricKNN, MetricClassifier)


@dataclass(frozen=True)
class Subject:
    cls: type

    @property
    def name(self):
        return self.cls.__name__

    def takes(self, parameter):
        return parameter in (RDML if self.cls is MetricKNN else self.cls)().get_params()

    def make(self, **params):
        return self.cls(RDML(**params)) if self.cls is MetricKNN else self.cls(**params)

    def fit(self, problem, **params):
        return fit(self.make(**params), problem)

    def classifier(self, problem, **params):
        """The estimator if it is a classifier, or else a `MetricKNN` over it, fitted."""
        model = self.make(**params)
        return fit(model if self.cls in CLASSIFIERS else MetricKNN(model), problem)

    def tight(self):
        """Parameters under which the solver's own error is far below 1e-6."""
        if self.cls in (OnlineTML, RTML) or not self.takes("tol"):
            return {}
        return {"tol": 1e-13 if self.takes("pairs") else 1e-10, "max_iter": 100_000}


_NEW_ROWS = WeakKeyDictionary()  # Of the problem that each classifier was fitted to.


def fit(model, problem):
    if isinstance(model, MetricClassifier):
        _NEW_ROWS[model] = problem.X_new
    if isinstance(model, OnlineTML):
        return model.set_params(preprocessor=problem.X).fit(*index_pairs(problem))
    if isinstance(model, RankingTML):
        return model.set_params(preprocessor=problem.X).fit(index_matches(problem))
    return model.fit(problem.X, problem.y, sample_domain=problem.domain)


def index_pairs(problem):
    return next(draw_pairs(problem.truth, N_PAIRS, pairs="balanced"))


def index_matches(problem):
    pairs, signs = index_pairs(problem)
    return pairs[signs > 0][:N_MATCHES]


@cache
def fitted(subject, problem):
    """The default fit, shared between tests, which must not change it."""
    return subject.fit(problem)


def learner_of(model):
    """What has `transform` and, but for MSDA, the target's `metric_`."""
    model = getattr(model, "learner_", model)
    return model.for_task(model.tasks_[0]) if isinstance(model, MultiTaskMetric) else model


def metric_of(model):
    learner = learner_of(model)
    return learner.layers_ if isinstance(learner, MSDA) else learner.metric_


def target_of(X):
    return np.full(np.shape(X)[0], -1)


def output(model, X):
    """What the estimator itself makes of target rows: their embedding, distances or probabilities."""
    if isinstance(model, MetricKNN):
        return model.kneighbors(X, 3)[0]
    if isinstance(model, MetricClassifier):
        return np.c_[model.predict_proba(X), model.score_samples(X)]
    if isinstance(model, MultiTaskMetric):
        return model.transform(X, sample_domain=target_of(X))
    return model.transform(X)


def predict(classifier, X):
    return classifier.predict(X, sample_domain=target_of(X))


def nearest_rows(model, problem):
    learner = learner_of(model)
    return cdist(learner.transform(problem.X_new), learner.transform(problem.X)).argmin(axis=1)


def difference(actual, expected):
    """The relative difference in Frobenius norm."""
    if np.shape(actual) != np.shape(expected):
        return np.inf
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)


def assert_close(actual, expected, within=1e-6):
    assert (found := difference(actual, expected)) <= within, f"relative difference {found:.2g}"


def assert_same_metric(model, reference):
    """And for `MetricClassifier`, the same answers. Another coding of the labels reorders their columns."""
    assert_close(metric_of(model), metric_of(reference))
    if isinstance(model, MetricClassifier):
        expected = output(reference, _NEW_ROWS[reference])
        found = output(model, _NEW_ROWS.get(model, _NEW_ROWS[reference]))
        assert_close(np.sort(found), np.sort(expected), 1e-3)


def assert_mostly_equal(actual, expected):
    assert (share := np.mean(actual == expected)) >= 0.98, f"only {share:.1%} agree"


def assert_sound(model, X):
    """The metric is finite, real and positive semidefinite, and rows map to finite points."""
    learner = learner_of(model)
    assert np.isfinite(learner.transform(X)).all()
    if isinstance(model, MetricClassifier):
        assert np.allclose(model.predict_proba(X).sum(axis=1), 1)
        assert np.isfinite(model.score_samples(X)).all()
    if isinstance(learner, MSDA):
        return
    metric = learner.metric_
    assert metric.dtype == np.float64
    assert np.isfinite(metric).all()
    size = np.abs(metric).max() or 1.0
    assert np.abs(metric - metric.T).max() <= 1e-12 * size
    np.linalg.cholesky(metric / size + 1e-9 * np.eye(len(metric)))


def group(*classes):
    return [Subject(cls) for cls in classes]


SUPERVISED = group(RDML, TML, MultiTaskMetric, ITML, LDML, MetricKNN)
UNSUPERVISED = group(RTML, TCA, JDA, GFK, CDML, MSDA)
FIT_ON_ROWS = [*SUPERVISED, *group(STML, MetricClassifier), *UNSUPERVISED]
ALL = [*FIT_ON_ROWS, Subject(RankingTML), Subject(OnlineTML)]
TRANSFORMERS = [subject for subject in ALL if subject.cls not in CLASSIFIERS]
METRICS = [subject for subject in TRANSFORMERS if subject.cls is not MSDA]
# RankingTML learns a cosine, which depends on the origin.
EUCLIDEAN = [subject for subject in ALL if subject.cls is not RankingTML]
WITH_SOURCES = [subject for subject in ALL if subject.takes("source_metrics")]
NEED_TARGET = [*group(TML, STML, LDML, MetricClassifier), *UNSUPERVISED]


def each(subjects):
    return pytest.mark.parametrize("subject", subjects, ids=lambda subject: subject.name)


def cases(name, table):
    """Parametrise a test by the values of a dict, named by its keys."""
    return pytest.mark.parametrize(name, table.values(), ids=table.keys())
