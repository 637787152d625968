"""The coordinates that the pair learners work in.

A frame holds the rows and the sources. Rough fits run in a part of it that holds only the rows. Where rows
are wide, the convex problem is solved in a subspace: the optimum has a long tail of faint directions, for
which plain distance does as well, so a rough fit of low rank chooses the others. The blend covers the rest.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from tml._kernels.eigen import eigh
from tml._numerics.linalg.frame import Frame
from tml._numerics.linalg.psd import orthonormal_span
from tml._numerics.linalg.span import Span, span_of
from tml._numerics.linalg.statistics import fingerprint_weights
from tml._numerics.runtime.memory import require_memory
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, WideTask
from tml._pairs.solver.rough import descend_at_low_rank, rough_path

_NEGLIGIBLE_VARIANCE = 1e-13
_NARROW_SPAN = 0.25
_UNREACHED = 1e-18
_PASSES_FROM_A_FOLD = 16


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
    return width if whole_space else min(width, X.shape[0] + sum(factor.shape[1] for factor in factors))


def _axes(columns: np.ndarray, floor: float) -> np.ndarray:
    """Unit vectors that span `columns`, by falling energy, from the smaller of its two Gram matrices."""
    tall = columns.shape[0] > columns.shape[1]
    values, vectors = eigh(columns.T @ columns if tall else columns @ columns.T)
    keep = np.flatnonzero(values > max(floor, _NEGLIGIBLE_VARIANCE * values[-1]))[::-1]
    return columns @ (vectors[:, keep] / np.sqrt(values[keep])) if tall else vectors[:, keep]


class RoughSpace(NamedTuple):
    """Coordinates for fits that use no source, and so need only the directions of the rows."""

    frame: Frame | Span  # Within the task's own frame.
    rows: np.ndarray
    task: Any  # Of `rows`, or None if it has yet to be made.


def rough_space(task: Task | WideTask, preview: np.ndarray, options: PairOptions) -> RoughSpace:
    (n_rows, width), whole = preview.shape, RoughSpace(Frame.of_directions(preview.shape[1]), preview, task)
    if isinstance(task, Task):  # The last axes of its frame may hold nothing but sources.
        energies = np.einsum("ij,ij->j", preview, preview)
        reach = np.flatnonzero(energies > _UNREACHED * energies.max()).max(initial=0) + 1
        if task.X.shape == (n_rows, reach):
            return whole
        leading = Frame.of_directions(width, np.eye(width, reach))
        return RoughSpace(leading, np.ascontiguousarray(preview[:, :reach]), None)
    if n_rows > width / 2 or (span := span_of(task.X, options.n_threads)) is None:
        return whole
    rows = span.triangle.T
    return RoughSpace(span, rows, replace(task, X=rows, loss=task.loss.on_triangle(rows)))


def low_rank_fit(task: WideTask, ridge: float, rank: int, start: np.ndarray | None = None) -> np.ndarray:
    """A rough factor near this ridge. Float32 and a few passes cannot reach one far outside RIDGES."""
    relative = float(np.clip(ridge / task.ridge_unit, tuning.RIDGES[-1], tuning.RIDGES[0]))
    if start is None:
        above = [each for each in tuning.RIDGES if each > 2 * relative]
        return rough_path(task, [*above, relative], rank)[-1]
    return descend_at_low_rank(task, [relative], start, _PASSES_FROM_A_FOLD)[0]


def choose_basis(
    tasks: list[WideTask], factors: list[np.ndarray], sources: list[np.ndarray], rank: int
) -> np.ndarray:
    """Up to `rank` orthonormal directions of the factors, and one of each source, so that none vanishes."""
    parts = [factor / (np.linalg.norm(factor) or 1.0) for factor in factors]
    basis = orthonormal_span(np.hstack(parts))[:, :rank]
    if sources:
        images = [source @ fingerprint_weights(source.shape[1]) for source in sources]
        basis = orthonormal_span(
            np.column_stack([basis, *(each / (np.linalg.norm(each) or 1.0) for each in images)])
        )
    rows = np.vstack([task.X @ basis.astype(np.float32) for task in tasks], dtype=np.float64)
    # Principal axes make the solver's diagonal preconditioner effective.
    return basis @ eigh(rows.T @ rows)[1][:, ::-1]
