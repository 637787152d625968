"""Preconditioned L-BFGS whose memory outlives changes of the objective and of the variables."""

from collections.abc import Callable

import numpy as np

from tml._kernels.descent import lbfgs_direction
from tml._numerics.runtime.threads import stop_if_abandoned

_SUFFICIENT_DECREASE = 1e-4
_MOST_BACKTRACKS = 20
_ROUNDING = 1e-14

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Lbfgs:
    def __init__(self, memory: int = 8) -> None:
        self._steps, self._changes = np.zeros((2, memory, 0))
        self._curvatures = np.zeros(memory)
        self._slots: list[int] = []

    def change_variables(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        """Carry the memory through `convert`, an orthogonal map of rows that may drop or add entries."""
        if not self._slots:
            return
        self._steps, self._changes = convert(self._steps), convert(self._changes)
        self._curvatures = np.einsum("ij,ij->i", self._steps, self._changes)
        self._slots = [slot for slot in self._slots if self._curvatures[slot] > 0]

    def descend(
        self, objective: Objective, point: np.ndarray, scaling: np.ndarray, budget: int
    ) -> tuple[np.ndarray, int]:
        """Descend for about `budget` evaluations. Returns the point and the evaluations made.

        `scaling` guesses the diagonal of the inverse Hessian.
        """
        if not self._slots:
            self._steps, self._changes = np.zeros((2, len(self._curvatures), len(point)), point.dtype)
        value, gradient = objective(point)
        used = 1
        while used < budget:
            stop_if_abandoned()
            step = lbfgs_direction(
                gradient, scaling, self._steps, self._changes, self._curvatures, self._slots
            )
            slope = float(step @ gradient)
            for _ in range(_MOST_BACKTRACKS if slope < 0 else 0):
                trial = point + step
                trial_value, trial_gradient = objective(trial)
                used += 1
                rise = trial_value - value
                if rise <= _SUFFICIENT_DECREASE * slope + _ROUNDING * abs(value):
                    break
                # The minimum of the parabola through both values; NaN takes the shortest step.
                shrink = min(0.5, max(0.1, slope / (2 * (slope - rise))))
                step *= shrink
                slope *= shrink
            else:
                self._slots = []
                break
            self._remember(step, trial_gradient - gradient)
            point, value, gradient = trial, trial_value, trial_gradient
        return point, used

    def _remember(self, step: np.ndarray, change: np.ndarray) -> None:
        curvature = float(step @ change)
        if not curvature > 1e-200:
            return
        full = len(self._slots) == len(self._curvatures)
        slot = self._slots.pop(0) if full else min(set(range(len(self._curvatures))).difference(self._slots))
        self._steps[slot], self._changes[slot], self._curvatures[slot] = step, change, curvature
        self._slots.append(slot)
