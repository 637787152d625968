"""How far to standardise the columns: a mixture of plain and standardised distance, as the labels prefer."""

import numpy as np
from scipy.special import expit

from tml._kernels.tables import column_summary
from tml._numerics import tuning
from tml._numerics.labels.validation import held_out_distances, losses_by_sharpness, sample_by_class

_MOST_HELD_OUT = 300
_STEPS = 4


def choose_units(tasks: list[tuple[np.ndarray, np.ndarray]], generator: np.random.Generator) -> np.ndarray:
    """What to divide the columns by: a power, from 0 to 1, of their deviations. A task is (rows, classes)."""
    centred = [X - X.mean(axis=0) for X, _ in tasks]
    deviations, unevenness = _deviations_and_unevenness(np.vstack(centred) if tasks[1:] else centred[0])
    gain, n_held_out = 0.0, 1
    for X, codes in tasks:
        rows = np.flatnonzero(codes >= 0)
        rows = rows[sample_by_class(codes[rows], _MOST_HELD_OUT, generator)]
        X, codes = X[rows] - X[rows].mean(axis=0), codes[rows]
        if len(held_out := np.flatnonzero(np.bincount(codes)[codes] > 1)):
            gain += _loss(X, codes, held_out) - _loss(X / deviations, codes, held_out)
            n_held_out += len(held_out)
    log_odds = 2 * np.log(unevenness / tuning.UNEVEN_RANGES) + tuning.UNIT_EVIDENCE * gain / np.sqrt(
        n_held_out
    )
    # A coarse grid keeps rounding in the data from reaching the metric.
    return deviations ** (np.round(_STEPS * expit(log_odds)) / _STEPS)


def _loss(X: np.ndarray, codes: np.ndarray, held_out: np.ndarray) -> float:
    """The leave-one-out loss of the listed rows."""
    X = X / (np.sqrt(np.vdot(X, X) / len(X)) or 1.0)
    distances = held_out_distances(X[held_out], X)
    distances[np.arange(len(held_out)), held_out] = np.inf
    return float(losses_by_sharpness(distances, codes[held_out, None] == codes).min())


def rough_units(sample: np.ndarray) -> np.ndarray:
    """What to divide each column by in the search for copies, which comes before labels can choose units.

    Ones, or the standard deviations where one column is so wide that rows equal in it would pass for copies.
    """
    deviations, unevenness = _deviations_and_unevenness(sample)
    return deviations if unevenness > tuning.DOMINANT_RANGE else np.ones(len(deviations))


def _deviations_and_unevenness(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """The columns' standard deviations, none of them 0, and the widest range over the median one."""
    low, high, deviations = column_summary(np.ascontiguousarray(sample, np.float64))
    ranges = high - low
    varies = ranges > 1e-12 * np.maximum(high, -low)
    # A column far below all others holds rounding noise, such as a principal component past the rank.
    varies &= ranges > 1e-12 * ranges.max()
    if not varies.any():
        return np.ones(len(ranges)), 1.0
    typical = np.sort(ranges[varies])[(np.count_nonzero(varies) - 1) // 2]
    return np.where(varies, deviations, deviations.max()), float(ranges.max() / typical)
