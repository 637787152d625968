"""`python -m tml`: both jobs beside what one would do instead, on scikit-learn's handwritten digits."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from tml import RDML, STML, TML, MetricClassifier, RankingTML
from tml.evaluation import retrieval_scores

_N_DRAWS = 3
_LABELS_A_CLASS = 3
_N_SOURCE, _N_TRAINING = 500, 600
_N_MATCHES = 1000


def _report(name: str, score: Callable[[np.random.Generator], float]) -> None:
    start = time.perf_counter()
    scores = 100 * np.array([score(np.random.default_rng(draw)) for draw in range(_N_DRAWS)])
    seconds = (time.perf_counter() - start) / _N_DRAWS
    print(f"  {name:<36}{scores.mean():5.1f}% +/- {scores.std():3.1f}   {seconds:5.2f} s a draw", flush=True)


def _classify(source: RDML, X: np.ndarray, y: np.ndarray) -> None:
    def accuracy(model: Any, generator: np.random.Generator, unlabelled: bool = False) -> float:
        members = (np.flatnonzero(y[:_N_TRAINING] == digit) for digit in range(10))
        few = np.concatenate([generator.choice(rows, _LABELS_A_CLASS, replace=False) for rows in members])
        rows = np.arange(_N_TRAINING) if unlabelled else few
        model.fit(X[rows], np.where(np.isin(rows, few), y[rows], -1))
        return model.score(X[_N_TRAINING:], y[_N_TRAINING:])

    print(f"\nClassify from {_LABELS_A_CLASS} labels a class: accuracy")
    _report("Logistic regression", partial(accuracy, LogisticRegression(max_iter=1000)))
    _report("MetricClassifier", partial(accuracy, MetricClassifier()))
    _report(
        "  with a metric from other rows", partial(accuracy, MetricClassifier(TML(source_metrics=[source])))
    )
    semi_supervised = MetricClassifier(STML(source_metrics=[source]))
    _report("  and with unlabelled rows", partial(accuracy, semi_supervised, unlabelled=True))


def _search(X: np.ndarray, y: np.ndarray) -> None:
    def precision(rows: np.ndarray) -> float:
        return retrieval_scores(normalize(rows[_N_TRAINING:]), y[_N_TRAINING:]).mean_average_precision

    def learned(generator: np.random.Generator) -> float:
        alike = np.argwhere(np.triu(y[:_N_TRAINING, None] == y[:_N_TRAINING], 1))
        return precision(RankingTML(preprocessor=X).fit(generator.choice(alike, _N_MATCHES)).transform(X))

    print(f"\nSearch, after {_N_MATCHES:,} matches: mean average precision")
    _report("Cosine", lambda _: precision(X))
    _report("RankingTML", learned)


def main() -> None:
    X, y = load_digits(return_X_y=True)
    X = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean())  # The scale that suits the rivals.
    n_test = len(y) - _N_SOURCE - _N_TRAINING
    print(f"Scores on {n_test} handwritten digits that no fit sees, over {_N_DRAWS} random draws.")
    _classify(RDML().fit(X[:_N_SOURCE], y[:_N_SOURCE]), X[_N_SOURCE:], y[_N_SOURCE:])
    _search(X[_N_SOURCE:], y[_N_SOURCE:])


if __name__ == "__main__":
    main()
