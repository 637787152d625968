"""Fits that are only good enough to compare weights, or to choose directions by."""

from collections.abc import Sequence

import numpy as np

from tml._pairs.loss.task import Task, WideTask
from tml._pairs.solver.batch import FIRST_HINGE_SMOOTHING, PASSES_A_ROUND, Report, improve
from tml._pairs.solver.lbfgs import Lbfgs
from tml._pairs.solver.problem import Problem

_PASSES_A_RIDGE = 12
_MEMORY = 4


def rough_path(
    task: Task | WideTask, ridges: Sequence[float], rank: int | None, report: Report | None = None
) -> list[np.ndarray]:
    """A factor for each of the falling `ridges`, which are in the task's `ridge_unit`."""
    factors = [task.start(rank)]
    for ridge in ridges:
        if isinstance(task, WideTask):
            factors.append(descend_at_low_rank(task, ridge * task.ridge_unit, factors[-1]))
        else:
            factors += improve(Problem([task], ridge * task.ridge_unit), factors[-1:])
        if report:
            report(_PASSES_A_RIDGE if isinstance(task, WideTask) else PASSES_A_ROUND, rough_ridge=ridge)
    return factors[1:]


def descend_at_low_rank(
    task: WideTask, ridge: float, factor: np.ndarray, passes: int = _PASSES_A_RIDGE
) -> np.ndarray:
    """Descend on RDML's smoothed objective, in every direction but at the rank of `factor`."""

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved = point.reshape(factor.shape)
        loss, gradient = task.loss.evaluate(moved, FIRST_HINGE_SMOOTHING)
        gram = moved.T @ moved
        gradient += moved @ (float(ridge) * gram)
        return loss + ridge / 2 * float(np.vdot(gram, gram)), 2 * gradient.ravel()

    start = factor.astype(np.float32).ravel()
    point, _ = Lbfgs(_MEMORY).descend(objective, start, np.ones_like(start), passes)
    return point.reshape(factor.shape).astype(np.float64)
