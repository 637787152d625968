"""Classes from the nearest labelled rows."""

import numpy as np

from tml._numerics.neighbors import nearest_neighbors


def nearest_codes(queries: np.ndarray, known: np.ndarray, codes: np.ndarray, n_threads: int) -> np.ndarray:
    """The class of each query's nearest row among `known`, whose classes are `codes`."""
    return codes[nearest_neighbors(queries, known, 1, n_threads=n_threads, dtype=np.float32)[1][:, 0]]


def count_votes(codes: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Each class's total in each row of `codes`, which lists the classes of that row's voters."""
    cells = (codes + n_classes * np.arange(len(codes))[:, None]).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), len(codes) * n_classes)
    return totals.reshape(len(codes), n_classes)
