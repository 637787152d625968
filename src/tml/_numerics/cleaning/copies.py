"""Rows that repeat one another, exactly or nearly, and so are one piece of evidence."""

import numpy as np

from tml._numerics.linalg.statistics import fingerprints
from tml._numerics.neighbors.search import nearest_neighbors

# Near copies are this many times closer to each other than to any other row, and than rows are on average.
_GAP, _SMALL = 2.47, 4.9
# The full search is made only if this share of some probed rows has near copies. Fewer do no harm.
_COMMON, _N_PROBES, _MOST_COPIES = 0.1, 48, 128


def originals(X: np.ndarray, codes: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """For each row, the row that stands for it and its copies. Copies share their code, which may be -1.

    Among near copies the choice depends on the values alone. A class that is one tight cluster is kept.
    """
    distinct, position = exact_copies(X, codes)
    return distinct[_near_originals(X[distinct], codes[distinct], n_threads)[position]]


def exact_copies(X: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of equal rows with one code, ordered by value, and each row's place among those."""
    prints = fingerprints(X)
    order = np.lexsort((codes, prints))
    suspects = np.flatnonzero((np.diff(prints[order]) == 0) & (np.diff(codes[order]) == 0))
    is_new = np.ones(len(X), dtype=bool)
    is_new[suspects + 1] = (X[order[suspects]] != X[order[suspects + 1]]).any(axis=1)
    position = np.empty(len(X), np.intp)
    position[order] = np.cumsum(is_new) - 1
    return order[is_new], position


def distinct_rows(X: np.ndarray, codes: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """The rising rows that stand for all others."""
    return np.unique(originals(X, codes, n_threads))


def _near_originals(X: np.ndarray, codes: np.ndarray, n_threads: int) -> np.ndarray:
    """Like `originals`, for rows that all differ. X is overwritten."""
    itself = np.arange(len(X))
    if len(X) < 3:
        return itself
    probes = slice(None, None, -(-len(X) // _N_PROBES))
    X -= X[probes].mean(axis=0)
    lengths = np.einsum("ij,ij->i", X, X)
    small = 2 * lengths.mean() / _SMALL**2
    rough = np.maximum(lengths[probes, None] + lengths - 2 * (X[probes] @ X.T), 1e-12 * small)
    count = min(_MOST_COPIES, len(X))
    sizes = _group_sizes(np.sort(np.partition(rough, count - 1, axis=1)[:, :count], axis=1), small)
    if np.mean(sizes > 1) < _COMMON:
        return itself
    squared, lists = nearest_neighbors(
        X, X, min(2 * sizes.max(), len(X)), n_threads=n_threads, dtype=np.float32
    )
    is_copy = (np.arange(lists.shape[1]) < _group_sizes(squared, small)[:, None]) & (
        codes[lists] == codes[:, None]
    )
    first = np.where(is_copy, lists, itself[:, None]).min(axis=1)
    while (first[first] != first).any():
        first = first[first]
    n_left = np.bincount(codes[first == itself] + 1)
    return np.where(n_left[codes + 1] > 1, first, itself)


def _group_sizes(squared: np.ndarray, small: float) -> np.ndarray:
    """How many of each row's listed neighbours, itself first, come before the widest gap that counts."""
    inside, outside = squared[:, 1:-1], squared[:, 2:]
    gaps = np.divide(outside, inside, out=np.zeros_like(inside), where=(inside > 0) & (inside < small))
    return np.where(gaps.max(axis=1) > _GAP**2, gaps.argmax(axis=1) + 2, 1)
