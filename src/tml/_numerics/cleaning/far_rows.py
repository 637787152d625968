"""Rows so far from the rest that they would decide any sum of squares: typos, and codes such as −9999."""

from functools import partial

import numpy as np

from tml._numerics.linalg.statistics import column_medians
from tml._numerics.runtime.dask_tasks import is_dask, map_row_blocks
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks
from tml._numerics.runtime.messages import warn

# In upper quartiles of the rows' distances from the centre. Real tables with long tails reach about 8.
_FAR = 10.0
_FEWEST_VALUES = 4  # To judge a column's spread, or a table's, by.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_VALUES = 31, 255, 2**16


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
        listed = ", ".join(map(str, places[:10])) + f" and {len(places) - 10:,} more" * (len(places) > 10)
        warn(
            f"These {what} lie far out, as typos or codes for missing values would: {listed}. {fate}. "
            "Correct them, or take logarithms of long-tailed columns.",
        )


def _spreads(deviations: np.ndarray) -> np.ndarray:
    """Each column's upper quartile of the deviations that are not 0, or 0 where there are too few."""
    sizes = np.sort(np.abs(deviations), axis=0)
    counts = np.count_nonzero(sizes, axis=0)
    quartiles = sizes[len(sizes) - 1 - (counts + 2) // 4, np.arange(len(counts))]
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
    return rows[lengths > _FAR**2 * (usual or np.inf)]


def _squared_lengths(centre: np.ndarray, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    deviations = block - centre
    deviations *= weights
    return np.einsum("ij,ij->i", deviations, deviations)
