"""Fits that are only good enough to compare weights, or to choose directions by."""

from collections.abc import Sequence

import numpy as np

from tml._numerics.linalg.span import span_of
from tml._pairs.loss.task import Task, WideTask
from tml._pairs.solver.batch import FIRST_HINGE_SMOOTHING, PASSES_A_ROUND, Report, improve
from tml._pairs.solver.lbfgs import Lbfgs
from tml._pairs.solver.problem import Problem

_PASSES_A_RIDGE = 8
_MEMORY = 4


def rough_path(
    task: Task | WideTask, ridges: Sequence[float], rank: int | None, report: Report | None = None
) -> list[np.ndarray]:
    """A factor for each of the falling `ridges`, which are in the task's `ridge_unit`."""
    if isinstance(task, WideTask):
        return descend_at_low_rank(task, ridges, task.start(rank), report=report)
    factors = [task.start(rank)]
    for ridge in ridges:
        factors += improve(Problem([task], ridge * task.ridge_unit), factors[-1:])
        if report:
            report(PASSES_A_ROUND, rough_ridge=ridge)
    return factors[1:]


def descend_at_low_rank(
    task: WideTask,
    ridges: Sequence[float],
    factor: np.ndarray,
    passes: int = _PASSES_A_RIDGE,
    report: Report | None = None,
) -> list[np.ndarray]:
    """Descend on RDML's smoothed objective at each ridge in turn, in every direction but at one rank."""
    loss, rank, factors = task.loss, factor.shape[1], []
    span = None if loss.is_lower else span_of(task.X, loss.n_threads)
    point = factor.astype(np.float32)
    if span is not None:
        loss, point = loss.on_triangle(span.triangle.T), span.factor_in(point)
    for ridge in ridges:
        objective = loss.objective(rank, FIRST_HINGE_SMOOTHING, ridge * task.ridge_unit)
        flat = Lbfgs(_MEMORY).descend(objective, point.ravel(), np.ones(point.size, np.float32), passes)[0]
        point = flat.reshape(-1, rank)
        factors.append(point.astype(np.float64) if span is None else span.factor_out(point))
        if report:
            report(passes, rough_ridge=ridge)
    return factors
