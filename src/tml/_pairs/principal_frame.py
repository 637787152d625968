"""The coordinates that the pair solver works in."""

import numpy as np
from scipy.linalg import solve_triangular

from tml._kernels.eigen import eigh
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory

_NEGLIGIBLE_VARIANCE = 1e-13
_NARROW_SPAN = 0.25


def make_frame(X: np.ndarray, units: np.ndarray, factors: list[np.ndarray], *, whole_space: bool) -> Frame:
    """The principal axes of X, then whatever else the metrics with these `factors` reach.

    The optimum lies in that span, which is small when X is wide. Principal axes make a diagonal
    preconditioner effective. `whole_space` keeps every direction, for when X is only a sample.
    """
    mean = X.mean(axis=0)
    centred = (X - mean) / units
    # The mean of a constant column is rounded, and the remainder must not pass for variance.
    centred[:, np.ptp(X, axis=0) == 0] = 0
    width = X.shape[1]
    reach = reach_of(X, factors, whole_space=whole_space)
    require_memory(
        (45 + 3 * len(factors)) * reach**2 + (3 * reach + 5 * len(X)) * width,
        f"A metric on {reach:,} independent directions",
        "Reduce the number of features first, for instance with PCA, or lower max_samples.",
    )
    if whole_space:
        return Frame(mean, units, eigh(centred.T @ centred)[1][:, ::-1].copy())
    basis = _axes(centred.T, _NEGLIGIBLE_VARIANCE * np.vdot(centred, centred) / width)
    if factors and basis.shape[1] < width:
        scaled = [factor / np.abs(factor).max() * units[:, None] for factor in factors]
        rest = np.hstack([factor / np.linalg.norm(factor) for factor in scaled])
        rest -= basis @ (basis.T @ rest)
        basis = np.hstack([basis, _axes(rest, _NEGLIGIBLE_VARIANCE)[:, : width - basis.shape[1]]])
    if basis.shape[1] == 0:
        return Frame(mean, units, np.eye(width, 1))
    # Axes of tiny variance come out of a Gram matrix slightly oblique.
    lower = np.linalg.cholesky(basis.T @ basis)
    return Frame(mean, units, solve_triangular(lower, basis.T, lower=True, check_finite=False).T)


def column_frame(X: np.ndarray, units: np.ndarray, factors: list[np.ndarray], *, is_sample: bool) -> Frame:
    """The columns themselves, which costs nothing. A column that nothing varies in gets an infinite unit."""
    is_idle = (X[0] == X).all(axis=0) & (not is_sample)
    for factor in factors:
        is_idle &= ~factor.any(axis=1)
    return Frame(X.mean(axis=0), np.where(is_idle & ~is_idle.all(), np.inf, units), None)


def has_narrow_span(X: np.ndarray, factors: list[np.ndarray]) -> bool:
    """Whether a result is better kept within the span of the rows and sources than given every column."""
    return reach_of(X, factors, whole_space=False) <= _NARROW_SPAN * X.shape[1]


def reach_of(X: np.ndarray, factors: list[np.ndarray], *, whole_space: bool) -> int:
    """The most directions that `make_frame` can give."""
    width = X.shape[1]
    return width if whole_space else min(width, len(X) + sum(factor.shape[1] for factor in factors))


def _axes(columns: np.ndarray, floor: float) -> np.ndarray:
    """Unit vectors that span `columns`, by falling energy, from the smaller of its two Gram matrices."""
    tall = columns.shape[0] > columns.shape[1]
    values, vectors = eigh(columns.T @ columns if tall else columns @ columns.T)
    keep = np.flatnonzero(values > max(floor, _NEGLIGIBLE_VARIANCE * values[-1]))[::-1]
    return columns @ (vectors[:, keep] / np.sqrt(values[keep])) if tall else vectors[:, keep]
