"""The measurements of Zhang and Yeung's experiments, on the splits of bench.accuracy.few_labels."""

from functools import cache

import numpy as np

from bench.accuracy import few_label_trials, few_labels
from bench.accuracy.few_label_trials import APART, TRAINING_SHARE, accuracy, draw, tasks_of
from bench.accuracy.papers.cells import read_variant
from tml import RDML, STML, TML, MetricKNN
from tml.baselines import ITML, LDML

DEFAULT = "`TML()`"
METHODS = ("Euclidean", "ITML", "RDML", "L-DML", "TML", "STML", DEFAULT)
QUICK_STEPS = 200


@cache
def task_names(suite):
    return few_label_trials.LOADERS[suite.removesuffix(APART)](download=False).task_names


def in_form(learner, quick, **changes):
    return learner.as_published(**({"n_steps": QUICK_STEPS} if quick else {}), **changes)


@cache
def online_metrics(suite, scale, quick):
    """Each task's metric as a source: online RDML on all of its rows."""
    learner = in_form(RDML, quick, scale=scale)
    return [learner.fit(X, y).metric_ for X, y in tasks_of(suite, as_sources=True)]


def learner_for(method, suite, target, quick):
    name, changes = read_variant(method)
    if name in ("Euclidean", "ITML", "RDML"):
        return {"Euclidean": None, "ITML": ITML(), "RDML": in_form(RDML, quick, **changes)}[name]
    metrics = online_metrics(suite, TML.as_published(**changes).scale, quick)
    sources = metrics[:target] + metrics[target + 1 :]
    if name in ("L-DML", DEFAULT):
        return (TML if name == DEFAULT else LDML)(source_metrics=sources)
    return in_form({"TML": TML, "STML": STML}[name], quick, source_metrics=sources, **changes)


def place(target, share):
    """A cell's task, which `drawn` reads back."""
    return f"{target} {share}"


def drawn(suite, task, split):
    target, share = task.split()
    return int(target), *draw(suite, int(target), float(share), split)[:3]


def published_form(suite, task, method, split, quick):
    """1-NN among the labelled rows. Only STML sees the unlabelled training rows, and no fit the test rows."""
    target, X, y, count = drawn(suite, task, split)
    end = round(TRAINING_SHARE * len(y))
    seen = end if method.startswith("STML") else count
    model = MetricKNN(learner_for(method, suite, target, quick), use_transduction=False)
    model.fit(X[:seen], np.where(np.arange(seen) < count, y[:seen], -1))
    right = 100 * (model.predict(X[count:]) == y[count:])
    return {
        "accuracy": right.mean(),
        "unlabelled": right[: end - count].mean(),
        "test": right[end - count :].mean(),
    }


def task_correlations(suite, task, method, split, quick):
    """The target's correlations with the first source, and with an XOR task that is added as the last."""
    target, X, y, count = drawn(suite, task, split)
    learner = learner_for(method, suite, target, quick)
    xor = in_form(RDML, quick, scale=learner.scale).fit(*few_label_trials.xor_task(X.shape[1]))
    learner.set_params(source_metrics=[*learner.source_metrics, xor]).fit(X[:count], y[:count])
    return {"related": learner.task_correlation_[-1, 0], "xor": learner.task_correlation_[-1, -2]}


def default_form(suite, share, method, split, quick):
    """Means over the suite's tasks, by column. TML brings the other columns of its protocol with it."""
    if method == "TML" and not quick:
        return few_labels.one_split("supervised", suite, float(share), split, fresh=True)
    scores = []
    for target in range(1 if quick else len(tasks_of(suite))):
        if method == "TML":
            return few_label_trials.supervised(suite, target, float(share), split)
        learner = (
            ITML() if method == "ITML" else LDML(source_metrics=few_label_trials.sources_for(suite, target))
        )
        scores.append(accuracy(learner, *draw(suite, target, float(share), split)[:3]))
    return {method: np.mean(scores)}
