"""The checked data of a comparison, and one timed fit."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from tml._estimators.knn import MetricKNN
from tml._numerics.runtime.memory import Rows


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
