"""`python -m tml`: transfer and search beside what one would do instead, on scikit-learn's digits."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from tml import MetricClassifier, RankingTML
from tml._compare.rivals import LOGISTIC, SELF_TRAINING
from tml._numerics.runtime.threads import single_threaded_blas
from tml.evaluation import retrieval_scores

_N_DRAWS = 3
_LABELS_A_CLASS = 2
_N_SOURCE, _N_TRAINING = 500, 1100  # The rows between them are the target's, and the rest are scored.
_N_MATCHES = 5000


def _report(name: str, *draws: Callable[[], float]) -> None:
    start = time.perf_counter()
    mean = np.mean([score() for score in draws])
    print(f"  {name:<42}{mean:6.1%}  {(time.perf_counter() - start) / len(draws):5.2f} s", flush=True)


def _transfer(clean: np.ndarray, y: np.ndarray) -> None:
    in_target = np.arange(len(y)) >= _N_SOURCE
    X = np.where(in_target[:, None], (clean + np.roll(clean, 1, axis=1)) / 2, clean)
    source, pool = np.arange(_N_SOURCE), np.arange(_N_SOURCE, _N_TRAINING)

    def accuracy(model: Any, others: np.ndarray, n_labels: int, seed: int = 0) -> float:
        """The model gets `n_labels` target rows of each class. Of the `others`, the source's have labels."""
        shuffle = np.random.default_rng(seed).permutation
        few = np.concatenate([shuffle(pool[y[pool] == digit])[:n_labels] for digit in range(10)])
        rows = np.union1d(few, others)
        labels = np.where(in_target[rows] & ~np.isin(rows, few), -1, y[rows])
        fitted = clone(model).fit(X[rows], labels, sample_domain=np.where(in_target[rows], -1, 0))
        return fitted.score(X[_N_TRAINING:], y[_N_TRAINING:])

    print(f"\nThe source is {_N_SOURCE} clean digits. The target's come from a scanner that smears.")
    print(f"\nAccuracy from {_LABELS_A_CLASS} target labels a class, over {_N_DRAWS} draws")
    for title, others in {"without the source": source[:0], "with the source": source}.items():
        for name, model in {"Logistic regression": LOGISTIC, "MetricClassifier": MetricClassifier()}.items():
            draws = (partial(accuracy, model, others, _LABELS_A_CLASS, seed) for seed in range(_N_DRAWS))
            _report(f"{name}, {title}", *draws)

    print(f"\nAccuracy from the source and {len(pool)} target rows with no label")
    for name, model in {"Self-training": SELF_TRAINING, "MetricClassifier": MetricClassifier()}.items():
        _report(name, partial(accuracy, model, np.r_[source, pool], 0))


def _search(X: np.ndarray, y: np.ndarray) -> None:
    alike = np.argwhere(np.triu(y[:_N_TRAINING, None] == y[:_N_TRAINING], 1))
    matches = np.random.default_rng(0).choice(alike, _N_MATCHES)

    def precision(rows: np.ndarray) -> float:
        return retrieval_scores(normalize(rows[_N_TRAINING:]), y[_N_TRAINING:]).mean_average_precision

    def whitened() -> float:
        gaps = X[matches[:, 0]] - X[matches[:, 1]]
        values, vectors = np.linalg.eigh(gaps.T @ gaps)
        return precision((X - X.mean(axis=0)) @ vectors / np.sqrt(values + values.mean()))

    print(f"\nMean average precision of a search among clean digits, after {_N_MATCHES:,} matches")
    _report("Cosine", lambda: precision(X))
    _report("Whitening by the matches", whitened)
    _report("RankingTML", lambda: precision(RankingTML(preprocessor=X).fit(matches).transform(X)))


def main() -> None:
    X, y = load_digits(return_X_y=True)
    print(f"Scores on {len(y) - _N_TRAINING} handwritten digits that no fit sees, and the seconds taken.")
    with single_threaded_blas():  # As in our fits. On so few rows, BLAS's threads would only slow the rivals.
        _transfer(X, y)
        _search(X, y)


if __name__ == "__main__":
    main()
