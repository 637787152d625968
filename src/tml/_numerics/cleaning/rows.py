"""Rows that would mislead a fit: outliers, such as typos and codes like −9999, and exact or near copies."""

from functools import partial

import numpy as np

from tml._numerics import tuning
from tml._numerics.linalg.statistics import column_medians, fingerprints
from tml._numerics.neighbors.search import nearest_neighbors
from tml._numerics.runtime.dask_tasks import is_dask, map_row_blocks
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks
from tml._numerics.runtime.messages import warn

_FEWEST_VALUES = 4  # To estimate the spread of a column or of a table.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_VALUES = 31, 255, 2**16
# The full search is made only if this share of some probed rows has near copies. Fewer do no harm.
_COMMON, _N_PROBES, _MOST_COPIES = 0.1, 48, 128


def far_rows(X: Rows, rows: np.ndarray, codes: np.ndarray | None = None) -> np.ndarray:
    """Which of the listed, rising rows are far out, whatever the columns' units. `codes` covers all of X."""
    if len(rows) <= _FEWEST_VALUES:
        return rows[:0]
    size = int(np.clip(_SAMPLED_VALUES // X.shape[1], _FEWEST_SAMPLED, _MOST_SAMPLED))
    picked = (
        rows if len(rows) <= size else np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    )
    sample = read_rows(X, picked)
    centre = column_medians(sample)
    spreads = _spreads(sample - centre)
    if not spreads.any():
        return rows[:0]
    far = _beyond(X, rows, sample, centre, spreads)
    if len(far) and not spreads.all():
        # A rare feature in large units is no fault, and the sample may have missed it.
        more = read_rows(X, np.union1d(picked, far[:size]))
        far = _beyond(X, far, sample, centre, np.where(spreads > 0, spreads, _spreads(more - centre)))
    if codes is None:
        return far
    # Nor is a class that lies far out as a whole.
    n_far, sizes = (np.bincount(codes[part] + 1, minlength=codes.max() + 2) for part in (far, rows))
    is_far_class = (n_far > 1) & (2 * n_far > sizes)
    return far[~is_far_class[codes[far] + 1]]


def far_in_domains(X: Rows, domain: np.ndarray, codes: np.ndarray, used: np.ndarray) -> np.ndarray:
    """A mask of the `used` rows that are far out among those of their domain."""
    far = np.zeros(len(used), dtype=bool)
    for name in np.unique(domain[used]):
        far[far_rows(X, np.flatnonzero(used & (domain == name)), codes)] = True
    return far


def warn_of_far_rows(what: str, places: np.ndarray, fate: str) -> None:
    if len(places):
        more = f" and {len(places) - 10:,} more" if len(places) > 10 else ""
        listed = ", ".join(map(str, places[:10])) + more
        warn(
            f"These {what} lie far out, as typos or codes for missing values would: {listed}. {fate}. "
            "Correct them, or take logarithms of long-tailed columns.",
        )


def _spreads(deviations: np.ndarray) -> np.ndarray:
    """Each column's upper quartile of the deviations that are not 0, or 0 where there are too few."""
    sizes = np.abs(deviations.T, order="C")
    sizes.sort(axis=1)
    counts = np.count_nonzero(sizes, axis=1)
    quartiles = sizes[np.arange(len(counts)), len(deviations) - 1 - (counts + 2) // 4]
    return np.where(counts >= _FEWEST_VALUES, quartiles, 0.0)


def _beyond(
    X: Rows, rows: np.ndarray, sample: np.ndarray, centre: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    # Quiet columns, such as the edges of images, have long tails that mean nothing.
    units = np.where(spreads > 0, np.maximum(spreads, np.median(spreads[spreads > 0]) / 2), spreads.max())
    measure = partial(_squared_lengths, centre, 1 / units)
    usual = _spreads(measure(sample)[:, None])[0]
    if is_dask(X) or len(rows) == X.shape[0]:
        lengths = map_row_blocks(measure, X)[rows]
    else:
        lengths = np.concatenate([measure(block) for _, block in row_blocks(X, rows)])
    return rows[lengths > tuning.FAR_ROW**2 * (usual or np.inf)]


def _squared_lengths(centre: np.ndarray, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    deviations = block - centre
    deviations *= weights
    return np.einsum("ij,ij->i", deviations, deviations)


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
    small = 2 * lengths.mean() / tuning.COPY_CLOSENESS**2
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
    return np.where(gaps.max(axis=1) > tuning.COPY_GAP**2, gaps.argmax(axis=1) + 2, 1)
