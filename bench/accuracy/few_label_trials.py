"""Zhang and Yeung's protocol: each task in turn is the target, and every other task gives a source metric.

The tasks of letters and USPS share classes, so there a source has seen rows that the target is scored on. The
suites "letters-apart" and "usps-apart" give half of all rows to the sources, and half to the targets.
"""

import hashlib
from functools import cache
from operator import itemgetter

import numpy as np

from tml import RDML, STML, TML, MetricKNN, MultiTaskMetric, datasets

LOADERS = {
    "wine": datasets.load_wine_quality,
    "letters": datasets.load_letters,
    "usps": datasets.load_usps,
    "isolet": datasets.load_isolet,
}
MOST_SOURCE_ROWS = 800
TRAINING_SHARE = 0.8
APART = "-apart"


def title(suite, share):
    name = {"usps": "USPS"}.get(plain := suite.removesuffix(APART), plain.capitalize())
    return f"{name} {share:.0%}" + ", shared rows" * (suite in ("letters", "usps"))


def side_of(X):
    """0 or 1 for each row, by its values, so that it is the same in every task."""
    return np.array([hashlib.sha256(row.tobytes()).digest()[0] % 2 for row in X])


@cache
def tasks_of(suite, as_sources=False):
    if suite.endswith(APART):
        whole = tasks_of(suite.removesuffix(APART))
        kept = [side_of(X) == as_sources for X, _ in whole]
        return [(X[own], y[own]) for (X, y), own in zip(whole, kept, strict=True)]
    if suite == "heart":  # Nearly all patients of the fourth hospital are ill.
        return itemgetter("cleveland", "hungarian", "va")(datasets.load_heart_disease(download=False).tasks)
    return list(LOADERS[suite](download=False).tasks.values())


@cache
def metrics_of(suite):
    """Each task's metric as a source."""
    metrics = []
    for X, y in tasks_of(suite, as_sources=True):
        rows = np.random.default_rng(0).permutation(len(y))[:MOST_SOURCE_ROWS]
        metrics.append(RDML().fit(X[rows], y[rows]).metric_)
    return metrics


def sources_for(suite, target):
    return [metric for task, metric in enumerate(metrics_of(suite)) if task != target]


def shuffled(metric, generator):
    """A useless source: the metric of the same task with its features shuffled."""
    order = generator.permutation(len(metric))
    return metric[np.ix_(order, order)]


def draw(suite, target, share, split):
    """The target's X and y in a random order, the count of labelled rows, and the split's generator."""
    X, y = tasks_of(suite)[target]
    generator = np.random.default_rng([split, target])
    order = generator.permutation(len(y))
    n_rows = len(tasks_of(suite.removesuffix(APART))[target][1])  # As many labels, apart or not.
    return X[order], y[order], round(share * n_rows), generator


def accuracy(learner, X, y, count):
    """1-NN accuracy in percent on the rows past the first `count`, which train."""
    return 100 * MetricKNN(learner).fit(X[:count], y[:count]).score(X[count:], y[count:])


def accuracy_under(metric, X, y, count):
    values, vectors = np.linalg.eigh(metric)
    return accuracy(None, X @ (vectors * np.sqrt(values.clip(0))), y, count)


def supervised(suite, target, share, split):
    X, y, count, _ = draw(suite, target, share, split)
    sources = sources_for(suite, target)
    return {
        "Euclidean": accuracy(None, X, y, count),
        "RDML": accuracy(RDML(), X, y, count),
        "Mean of sources": accuracy_under(np.mean(sources, axis=0), X, y, count),
        "TML": accuracy(TML(source_metrics=sources), X, y, count),
    }


def useless_sources(suite, target, share, split):
    X, y, count, generator = draw(suite, target, share, split)
    sources = [shuffled(source, generator) for source in sources_for(suite, target)]
    return {"RDML": accuracy(RDML(), X, y, count), "TML": accuracy(TML(source_metrics=sources), X, y, count)}


def semi_supervised(suite, target, share, split):
    """Scores on the last fifth of the rows, which no fit sees, and on the unlabelled training rows."""
    X, y, count, _ = draw(suite, target, share, split)
    sources, end = sources_for(suite, target), round(TRAINING_SHARE * len(y))
    hidden = np.where(np.arange(end) < count, y[:end], -1)
    models = {
        "TML": MetricKNN(TML(source_metrics=sources, unlabeled=-1)),
        "Graph term alone": MetricKNN(
            STML(source_metrics=sources, self_training=False), use_transduction=False
        ),
        "STML": MetricKNN(STML(source_metrics=sources)),
    }
    scores = {}
    for name, model in models.items():
        model.fit(X[:end], hidden)
        scores[name] = 100 * model.score(X[end:], y[end:])
    return scores | {"STML, on its unlabelled rows": 100 * model.score(X[count:end], y[count:end])}


def multitask(suite, share, split):
    draws = [draw(suite, target, share, split)[:3] for target in range(len(tasks_of(suite)))]
    joint = MetricKNN(MultiTaskMetric()).fit(
        np.vstack([X[:count] for X, _, count in draws]),
        np.concatenate([y[:count] for _, y, count in draws]),
        sample_domain=np.repeat(range(len(draws)), [count for *_, count in draws]),
    )
    together = [
        100 * joint.score(X[count:], y[count:], sample_domain=np.full(len(y) - count, task))
        for task, (X, y, count) in enumerate(draws)
    ]
    return {
        "RDML": np.mean([accuracy(RDML(), *task) for task in draws]),
        "MultiTaskMetric": np.mean(together),
    }


def relevance(suite, target, share, split):
    X, y, count, generator = draw(suite, target, share, split)
    sources = sources_for(suite, target)
    model = TML(source_metrics=[*sources, shuffled(sources[0], generator)]).fit(X[:count], y[:count])
    *real, useless = model.source_relevance_
    return {
        "Real sources": np.mean(real),
        "Shuffled source": useless,
        "Last and within 0.1, %": 100.0 * (useless < min(real) and abs(useless) <= 0.1),
    }


def xor_task(n_features):
    """An outlier task: Gaussian rows, labelled by the XOR of the signs of two columns."""
    X = np.random.default_rng(0).normal(size=(MOST_SOURCE_ROWS, n_features))
    return X, X[:, 0] * X[:, 1] > 0


@cache
def xor_metric(n_features):
    return RDML().fit(*xor_task(n_features)).metric_


def xor_outlier(suite, target, share, split):
    X, y, count, _ = draw(suite, target, share, split)
    sources = sources_for(suite, target)
    model = MetricKNN(TML(source_metrics=[*sources, xor_metric(X.shape[1])])).fit(X[:count], y[:count])
    relevances = model.learner_.source_relevance_
    return {
        "Accuracy": accuracy(TML(source_metrics=sources), X, y, count),
        "Accuracy with XOR": 100 * model.score(X[count:], y[count:]),
        "Relevance, wine": relevances[0],
        "Relevance, XOR": relevances[-1],
    }
