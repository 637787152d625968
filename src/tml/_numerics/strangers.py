"""Unlabelled rows of no known class, told by their distance from every labelled row."""

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtr

from tml._numerics import tuning
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.spreading import spread_scores

LEAST_CONFIDENCE = 0.5  # A row with less neither teaches nor answers.
_MOST_YARDSTICKS = 2000


def belonging(X: np.ndarray, known: np.ndarray, graph: sp.csr_array, n_threads: int = 1) -> np.ndarray:
    """From 0 to 1 for each row: whether it lies as near to the `known` rows as they do to each other.

    X must not be in a metric that was fitted to them. One row's distance says little, but strangers keep
    together, so each row's chance is averaged with those of its unlabelled neighbours in `graph`.
    """
    scores, labelled = np.ones(len(X)), X[known]
    if known.all() or len(labelled) < 2:
        return scores
    yardsticks = labelled[:: -(-len(labelled) // _MOST_YARDSTICKS)]
    usual = nearest_neighbors(yardsticks, labelled, 2, n_threads=n_threads, dtype=np.float32)[0][:, 1]
    found = nearest_neighbors(X[~known], labelled, 1, n_threads=n_threads, dtype=np.float32)[0][:, 0]
    chances = _tail_chances(usual[usual > 0], found)
    smooth = spread_scores(
        graph[~known][:, ~known], np.c_[chances, 1 - chances], tuning.STRANGER_SMOOTHING, 5
    )
    scores[~known] = LEAST_CONFIDENCE * smooth[:, 0] / tuning.STRANGER_CHANCE
    return scores.clip(0, 1)


def _tail_chances(usual: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The chance of a value above each one `found`, by Student's t on the upper half of the logarithms."""
    centre = np.median(usual) if len(usual) else np.inf
    above = np.log(usual[usual > centre * (1 + 1e-9)] / centre)
    if len(above) < 2:
        return np.ones(len(found))
    spread = np.sqrt(np.mean(above**2) * (1 + 1 / len(above)))
    return stdtr(len(above), -np.log(np.maximum(found / centre, 1e-12)) / spread)
