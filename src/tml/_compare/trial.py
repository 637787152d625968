"""The checked data of a comparison, the usual classifiers to compare with, and one timed fit."""

import time
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from tml._estimators.knn import MetricKNN
from tml._inputs.labels import check_labels
from tml._numerics.cleaning.units import choose_units
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks


@dataclass(frozen=True)
class Trial:
    """`codes` is -1 for unlabelled rows."""

    X: Rows
    codes: np.ndarray
    domain: np.ndarray
    n_splits: int
    n_neighbors: int
    seed: int
    verbose: bool

    def fit(self, method: Any, rows: np.ndarray) -> tuple[Any, float]:
        """A classifier, or neighbours in a learner's metric, fitted on the listed rows; and the seconds."""
        model, X = MetricKNN(method, n_neighbors=self.n_neighbors, unlabeled=-1), self.X[rows]
        if method is not None and is_classifier(method):
            model = clone(method)
        start = time.perf_counter()
        model.fit(X, self.codes[rows], self.domain[rows])
        return model, time.perf_counter() - start


class Rival(ClassifierMixin, BaseEstimator):
    """A classifier of the labelled rows. To be fair to it, its columns get the units that ours get."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Rows, y: np.ndarray, sample_domain: Any = None) -> Self:
        labels = check_labels(y, X.shape[0], -1)
        rows = labels.labelled_rows
        known = read_rows(X, rows)
        self.centre_ = known.mean(axis=0)
        self.units_ = choose_units([(known, labels.codes[rows])], np.random.default_rng(0))
        self.units_ *= np.sqrt((known / self.units_).var(axis=0).mean()) or 1.0
        with warnings.catch_warnings(action="ignore"):  # Of constant columns, and of classes with one row.
            self.fitted_ = clone(self.classifier).fit((known - self.centre_) / self.units_, labels.of(rows))
        return self

    def predict(self, X: Rows) -> np.ndarray:
        blocks = ((block - self.centre_) / self.units_ for _, block in row_blocks(X))
        return np.concatenate([self.fitted_.predict(block) for block in blocks])


RIVALS = {
    "Logistic regression": Rival(LogisticRegression(max_iter=1000)),
    "Nearest centroid": Rival(NearestCentroid()),
}
