"""The checked data of a comparison, and the timed fit of one method on some of its rows."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._estimators.knn import MetricKNN
from tml._numerics.blocks import Rows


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

    def fit(self, learner: Any, rows: np.ndarray) -> tuple[MetricKNN, float]:
        """A classifier fitted on the listed rows, and the seconds that it took."""
        model, X = MetricKNN(learner, n_neighbors=self.n_neighbors, unlabeled=-1), self.X[rows]
        start = time.perf_counter()
        model.fit(X, self.codes[rows], self.domain[rows])
        return model, time.perf_counter() - start
