"""Bringing columns, or rows, to a common unit."""

import numpy as np

_UNEVEN_RANGE_RATIO = 50.0
_FEWEST_DIMENSIONS = 2


def rough_units(sample: np.ndarray) -> np.ndarray:
    """What to divide each column by in the search for copies, which comes before labels can choose units.

    Ones, or the standard deviations where one column is so wide that rows equal in it would pass for copies.
    """
    deviations, unevenness = deviations_and_unevenness(sample)
    return deviations if unevenness > _UNEVEN_RANGE_RATIO else np.ones(len(deviations))


def deviations_and_unevenness(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """The columns' standard deviations, none of them 0, and the widest range over the median one."""
    high, low = sample.max(axis=0), sample.min(axis=0)
    ranges = high - low
    varies = ranges > 1e-12 * np.maximum(high, -low)
    # A column far below all others holds rounding noise, such as a principal component past the rank.
    varies &= ranges > 1e-12 * ranges.max()
    if not varies.any():
        return np.ones(len(ranges)), 1.0
    deviations, typical = sample.std(axis=0), np.quantile(ranges[varies], 0.5, method="lower")
    return np.where(varies, deviations, deviations.max()), float(ranges.max() / typical)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to unit length; a zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(lengths > 0, lengths, 1.0)


def suits_unit_length(rows: np.ndarray, n_components: int | None) -> bool:
    """Unit length costs a dimension, which leaves only a sign of one, and only an angle of two."""
    if min(rows.shape[1], n_components or rows.shape[1]) <= _FEWEST_DIMENSIONS:
        return False
    # A few rows nearly always settle it.
    samples = (part - part[0] for part in (rows[:: len(rows) // 16 + 1], rows))
    return any(np.linalg.matrix_rank(sample, rtol=1e-6) > _FEWEST_DIMENSIONS for sample in samples)


def column_medians(rows: np.ndarray) -> np.ndarray:
    """The upper ones, which are values of the columns, so that whole numbers stay whole."""
    return np.sort(rows, axis=0)[len(rows) // 2]
