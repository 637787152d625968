"""Classes from the nearest labelled rows."""

import numpy as np

from tml._numerics.neighbors import nearest_neighbors


def nearest_codes(queries: np.ndarray, known: np.ndarray, codes: np.ndarray, n_threads: int) -> np.ndarray:
    """The class of each query's nearest row among `known`, whose classes are `codes`."""
    return codes[nearest_neighbors(queries, known, 1, n_threads=n_threads, dtype=np.float32)[1][:, 0]]
