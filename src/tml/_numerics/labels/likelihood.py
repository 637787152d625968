"""The likelihood of held-out rows' classes under soft nearest neighbours, by which all choices are made.

With a few dozen rows, it is far steadier than 1-NN accuracy.
"""

import numpy as np

from tml._numerics import tuning
from tml._numerics.runtime.threads import product

N_CANDIDATES = 48
_SHARPNESS = 2 ** (np.arange(14, dtype=np.float32) / 2)


def held_out_distances(held_out: np.ndarray, train: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """Squared distances from held-out to training rows, up to a constant for each held-out row.

    The rows are centred and of a size near 1, and all that is read from these is rounded, so float32 will do.
    """
    train = train.astype(np.float32, copy=False)
    distances = product(np.multiply(held_out, -2, dtype=np.float32), train.T, n_threads)
    distances += np.einsum("ij,ij->i", train, train)
    return distances


def nearest_columns(distances: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def losses_by_sharpness(distances: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Minus the log-likelihood, for distances with a mean near 1. `same` marks the right columns."""
    columns = nearest_columns(distances, min(N_CANDIDATES, distances.shape[1]))
    distances, same = (np.take_along_axis(table, columns, axis=1) for table in (distances, same))
    distances -= distances.min(axis=1, keepdims=True)
    votes = np.exp(np.maximum(-_SHARPNESS[:, None, None] * distances, -60))
    right = np.einsum("sij,ij->si", votes, same.astype(np.float32)) / votes.sum(axis=2)
    return -np.log(right + tuning.LIKELIHOOD_FLOOR).sum(axis=1, dtype=np.float64)
