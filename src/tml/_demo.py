"""The demonstration. The first half of the digits is the source and the second half the target."""

import time
from collections.abc import Callable

import numpy as np
from scipy.ndimage import shift
from sklearn.datasets import load_digits

from tml import RDML, RTML, STML, TML, MetricKNN

_N_SPLITS = 5
_LABELS_A_CLASS = 3
_SOURCE_ROWS_A_SPLIT = 600


def _report(name: str, accuracy: Callable[[np.random.Generator], float]) -> None:
    start = time.perf_counter()
    scores = 100 * np.array([accuracy(np.random.default_rng(split)) for split in range(_N_SPLITS)])
    seconds = (time.perf_counter() - start) / _N_SPLITS
    print(f"  {name:<38}{scores.mean():5.1f}% +/- {scores.std():3.1f}   {seconds:5.2f} s a split", flush=True)


def _few_labels(X_source: np.ndarray, y_source: np.ndarray, X: np.ndarray, y: np.ndarray) -> None:
    print(f"\n{_LABELS_A_CLASS} target labels a class; of the source, only its metric is used")
    sources = [RDML().fit(X_source, y_source)]

    def accuracy_of(learner: RDML | TML | None) -> Callable[[np.random.Generator], float]:
        def accuracy(generator: np.random.Generator) -> float:
            labelled = np.zeros(len(y), dtype=bool)
            for digit in range(10):
                labelled[generator.choice(np.flatnonzero(y == digit), _LABELS_A_CLASS, replace=False)] = True
            knn = MetricKNN(learner, unlabeled=-1).fit(X, np.where(labelled, y, -1))
            return knn.score(X[~labelled], y[~labelled])

        return accuracy

    _report("Euclidean distance", accuracy_of(None))
    _report("Target only (RDML)", accuracy_of(RDML(unlabeled=-1)))
    _report("Transfer (TML)", accuracy_of(TML(source_metrics=sources, unlabeled=-1)))
    _report("Transfer and unlabelled rows (STML)", accuracy_of(STML(source_metrics=sources, unlabeled=-1)))


def _no_labels(X_source: np.ndarray, y_source: np.ndarray, X: np.ndarray, y: np.ndarray) -> None:
    print("\nNo target labels; the target's images are moved a pixel to the side, as by another scanner")
    X = shift(X.reshape(-1, 8, 8), (0, 0, 1), order=0).reshape(X.shape)
    domain = np.repeat([0, -1], [_SOURCE_ROWS_A_SPLIT, len(y)])

    def accuracy_of(learner: RTML | None) -> Callable[[np.random.Generator], float]:
        def accuracy(generator: np.random.Generator) -> float:
            rows = generator.choice(len(y_source), _SOURCE_ROWS_A_SPLIT, replace=False)
            labels = np.concatenate([y_source[rows], np.full(len(y), -1)])
            knn = MetricKNN(learner).fit(np.vstack([X_source[rows], X]), labels, sample_domain=domain)
            return knn.score(X, y)

        return accuracy

    _report("Euclidean distance", accuracy_of(None))
    _report("Adaptation (RTML)", accuracy_of(RTML()))


def main() -> None:
    X, y = load_digits(return_X_y=True)
    half = len(y) // 2
    print(
        f"Nearest-neighbour accuracy on {len(y) - half} handwritten digits, with {half} others as the source."
    )
    print(f"Default parameters; mean and deviation over {_N_SPLITS} random splits.")
    _few_labels(X[:half], y[:half], X[half:], y[half:])
    _no_labels(X[:half], y[:half], X[half:], y[half:])
