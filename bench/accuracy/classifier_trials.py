"""`MetricClassifier` beside scikit-learn's usual classifiers: one split of each experiment."""

import time
import warnings
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC

from bench.accuracy import few_label_trials as trials
from bench.embeddings import banking77
from tml import RDML, RTML, STML, TML, MetricClassifier, MultiTaskMetric, datasets
from tml._compare.rivals import LOGISTIC, SELF_TRAINING

RIVALS = {
    "Logistic": LogisticRegression,
    "SVM": lambda: SVC(C=10),
    "LDA": lambda: LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5),
    "Centroid": NearestCentroid,
}


class Split(NamedTuple):
    """Each table is (X, y)."""

    labelled: tuple
    pool: np.ndarray  # Unlabelled target rows. None of them is scored.
    test: tuple
    sources: list
    metrics: list
    strangers: np.ndarray | None = None

    def learner(self, kind=TML):
        return kind(source_metrics=self.metrics) if self.metrics else RDML()

    def stacked(self, with_pool):
        """The arguments of `fit`, with the sources as rows."""
        pool = [(self.pool, np.full(len(self.pool), -1))] * with_pool
        X, y = zip(*self.sources, self.labelled, *pool, strict=True)
        names = [*range(len(self.sources)), *[-1] * (1 + with_pool)]
        return np.vstack(X), np.concatenate(y), np.repeat(names, list(map(len, y)))


def some_rows(X, y, count=trials.MOST_SOURCE_ROWS, seed=0):
    rows = np.random.default_rng(seed).permutation(len(y))[:count]
    return X[rows], y[rows]


def tasks(suite, share, seed):
    """Each task in turn is the target. Half of its other rows are the pool, and half are scored."""
    target = seed % len(trials.tasks_of(suite))
    X, y, count, _ = trials.draw(suite, target, share, seed)
    end = (count + len(y)) // 2
    sources = [some_rows(*task) for index, task in enumerate(trials.tasks_of(suite, True)) if index != target]
    return Split(
        (X[:count], y[:count]), X[count:end], (X[end:], y[end:]), sources, trials.sources_for(suite, target)
    )


@cache
def class_source(load, seed):
    """Just over half of the classes, at random, are the source: 40 of Banking77's 77."""
    X, y, _, in_test = load()
    source_classes, own = np.split(
        np.random.default_rng(seed).permutation(n := y.max() + 1), [round(0.52 * n)]
    )
    in_source = np.isin(y, source_classes)
    source = some_rows(X[in_source & ~in_test], y[in_source & ~in_test], seed=seed)
    return own, in_source, source, RDML().fit(*source)


def other_classes(load, count, seed):
    """Each class that the source lacks has `count` labelled rows, and 25 in the pool."""
    (X, y, _, in_test), (own, in_source, source, metric) = load(), class_source(load, seed)
    generator = np.random.default_rng([seed, count])
    members = [generator.permutation(np.flatnonzero((y == label) & ~in_test)) for label in own]
    few, pool = (
        np.concatenate([m[part] for m in members]) for part in (slice(count), slice(count, count + 25))
    )
    test = ~in_source & in_test
    return Split((X[few], y[few]), X[pool], (X[test], y[test]), [source], [metric], X[in_source & in_test])


intents = partial(other_classes, banking77)


def letters():
    return datasets.load_letters(pairs=False, download=False).tasks["all"]


def without_source(load, count, seed):
    X, y = some_rows(*load()[:2], count + 4000, seed)
    return Split((X[:count], y[:count]), X[:0], (X[count:], y[count:]), [], [])


def timed_fit(model, *data):
    start = time.process_time()
    return model.fit(*data), time.process_time() - start


def scores_of(model, X, y):
    """Accuracy in percent, and log loss over the rows whose class the model knows."""
    known, accuracy = np.isin(y, model.classes_), 100 * np.mean(model.predict(X) == y)
    if not hasattr(model, "predict_proba"):
        return accuracy, np.nan
    return accuracy, log_loss(y[known], model.predict_proba(X[known]), labels=model.classes_)


def rival_scores(name, train, test):
    """`scores_of`, and the seconds. Rows are centred, and divided to a mean column variance of 1."""
    centre, size = train[0].mean(axis=0), np.sqrt(train[0].var(axis=0).mean())
    with warnings.catch_warnings(action="ignore"):  # Of constant columns, and classes of one row.
        model, seconds = timed_fit(RIVALS[name](), (train[0] - centre) / size, train[1])
        return *scores_of(model, (test[0] - centre) / size, test[1]), seconds


def against_rivals(split):
    """Each method's accuracy, log loss and seconds of fitting."""
    X, y = split.labelled
    fits = {"Ours": ("auto", X, y)}
    if split.metrics:
        pooled = np.vstack([X, split.pool]), np.r_[y, np.full(len(split.pool), -1)]
        fits |= {
            "With sources": (split.learner(), X, y),
            "With unlabelled rows": (split.learner(STML), *pooled),
        }
    scores = {name: rival_scores(name, split.labelled, split.test) for name in RIVALS}
    if split.metrics:
        model, seconds = timed_fit(clone(SELF_TRAINING), *pooled)
        scores["Self-training"] = *scores_of(model, *split.test), seconds
    for name, (learner, *data) in fits.items():
        model, seconds = timed_fit(MetricClassifier(learner), *data)
        scores[name] = *scores_of(model, *split.test), seconds
    return scores


def choice_of_learner(split, with_pool):
    learners = {"auto": "auto", "TML": TML(), "RDML": RDML(), "MultiTaskMetric": MultiTaskMetric()}
    learners |= {"STML": STML(), "RTML": RTML(use_target_labels=True)} if with_pool else {}
    data, (X, y) = split.stacked(with_pool), split.test
    rival = {"Self-training, pooled": SELF_TRAINING} if with_pool else {}
    return {
        name: 100 * clone(model).fit(*data).score(X, y)
        for name, model in ({"Logistic, pooled": LOGISTIC} | rival).items()
    } | {
        name: 100 * MetricClassifier(learner).fit(*data).score(X, y, sample_domain=-1)
        for name, learner in learners.items()
    }


def without_labels(source, target):
    X, y = np.vstack([source[0], target[0]]), np.r_[source[1], np.full(len(target[1]), -1)]
    model = MetricClassifier().fit(X, y, np.where(y < 0, -1, 0))
    ours, logistic = scores_of(model, *target), rival_scores("Logistic", source, target)
    return {
        "Logistic": logistic[0],
        "Self-training": 100 * clone(SELF_TRAINING).fit(X, y, np.where(y < 0, -1, 0)).score(*target),
        "RTML's labels": 100 * np.mean(model.learner_.transduction_[len(source[1]) :] == target[1]),
        "Ours": ours[0],
        "Log loss, logistic": logistic[1],
        "Log loss, ours": ours[1],
    }


def unknown_rows(split, with_pool):
    """With a pool, a fifth of it is strangers. Those are not scored."""
    (X, y), X_test = split.labelled, split.test[0]
    n_hidden = len(split.pool) // 4
    hidden, strangers = np.split(np.random.default_rng(0).permutation(split.strangers), [n_hidden])
    if with_pool:
        X, y = np.vstack([X, split.pool, hidden]), np.r_[y, np.full(len(split.pool) + n_hidden, -1)]
    model = MetricClassifier(split.learner(STML if with_pool else TML), reject_rate=0.05, unknown=-2).fit(
        X, y
    )
    rows = np.vstack([X_test, strangers])
    belongs, rejected = np.arange(len(rows)) < len(X_test), model.predict(rows) == -2
    return {
        "AUROC, cosine": 100 * roc_auc_score(belongs, (rows @ split.labelled[0].T).max(axis=1)),
        "AUROC, ours": 100 * roc_auc_score(belongs, model.score_samples(rows)),
        "Rejected, known": 100 * rejected[belongs].mean(),
        "Rejected, strangers": 100 * rejected[~belongs].mean(),
    }


def new_classes(split):
    """Ten of the classes come after the first fit."""
    X, y = split.labelled
    late = np.isin(y, np.unique(y)[:10])
    model = MetricClassifier(split.learner()).fit(X[~late], y[~late])
    times = [time.perf_counter()]
    model.partial_fit(X[late], y[late])
    times.append(time.perf_counter())
    refit = MetricClassifier(split.learner()).fit(X, y)
    adding, refitting = np.diff([*times, time.perf_counter()])
    return {
        "Refit": 100 * refit.score(*split.test),
        "partial_fit": 100 * model.score(*split.test),
        "Time, % of the refit's": 100 * adding / refitting,
    }
