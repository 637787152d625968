"""`MetricClassifier` on embeddings, beside the ten lines that one might write instead: one draw."""

import time
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from tml import MetricClassifier, suggest_rows
from tml._compare.rivals import SelfTraining

POOL_SIZE = 400


class Draw(NamedTuple):
    """`y` is -1 in the pool."""

    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    test: tuple


def draw(source, target, count, with_pool, seed, *, suggested=False, tail=False):
    """`count` labels a class. With none, the pool is the whole target, and is also what is scored."""
    (X, y), generator = target, np.random.default_rng(seed)
    order = generator.permutation(len(y))
    few = np.concatenate([order[y[order] == label][:count] for label in np.unique(y)])
    if suggested:  # Among rows that are never scored.
        few = order[suggest_rows(X[order[: len(y) // 2]], len(few))]
    rest = order[~np.isin(order, few)]
    if tail:  # The classes' sizes fall 20 to 1.
        rest = rest[
            generator.random(len(rest)) < 0.05 ** (generator.permutation(y.max() + 1) / y.max())[y[rest]]
        ]
    pool, test = (
        (rest[: len(rest) // 2][: max(POOL_SIZE, 12 * y.max())], rest[len(rest) // 2 :])
        if count
        else (rest, rest)
    )
    rows = np.r_[few, pool] if with_pool else few
    X_source, y_source = source or (X[:0], y[:0])
    labels = np.r_[y_source, y[few], np.full(len(rows) - len(few), -1)]
    return Draw(
        np.r_[X_source, X[rows]], labels, np.repeat([0, -1], [len(y_source), len(rows)]), (X[test], y[test])
    )


def ours(case):
    """The accuracy and the mean confidence, in percent, and the seconds."""
    start = time.process_time()
    model = MetricClassifier(unlabeled=-1, n_threads=1).fit(case.X, case.y, case.domain)
    seconds, (X, y) = time.process_time() - start, case.test
    return 100 * model.score(X, y), 100 * model.predict_proba(X).max(axis=1).mean(), seconds


def against_rivals(case):
    """The pooled rivals weigh a target label as up to ten of the source's, and may centre each domain."""
    in_target, known, (X_test, y_test) = case.domain < 0, case.y >= 0, case.test
    own, centre = known & in_target, case.X[in_target].mean(axis=0)
    weights = np.where(own, np.clip(np.sum(~in_target) / max(own.sum(), 1), 1, 10), 1)
    source_centre = case.X[~in_target].mean(axis=0) if (~in_target).any() else centre
    centred, centred_test = (
        normalize(case.X - np.where(in_target[:, None], centre, source_centre)),
        normalize(X_test - centre),
    )
    logistic, scores = LogisticRegression(C=10, max_iter=300), {}
    if own.any():
        scores["Logistic"] = (
            LogisticRegression(C=30, max_iter=300).fit(case.X[own], case.y[own]).score(X_test, y_test)
        )
    if not in_target.all():
        scores["Pooled"] = logistic.fit(case.X[known], case.y[known], weights[known]).score(X_test, y_test)
    scores["Centred"] = logistic.fit(centred[known], case.y[known], weights[known]).score(
        centred_test, y_test
    )
    if not known.all():
        scores["Self-training"] = np.mean(
            SelfTraining(logistic).fit(centred, case.y, weights).predict(centred_test) == y_test
        )
    accuracy, confidence, seconds = ours(case)
    figures = {"Ours": accuracy, "Gap of confidence": abs(confidence - accuracy), "Seconds": seconds}
    return {name: 100 * score for name, score in scores.items()} | figures
