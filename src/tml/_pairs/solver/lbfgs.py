"""The memory of L-BFGS, which outlives changes of the objective and of the variables."""

from collections.abc import Callable

import numpy as np

from tml._kernels.descent import descend
from tml._numerics.runtime.threads import stop_if_abandoned
from tml._pairs.loss.pair_loss import Objective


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
        stop_if_abandoned()
        if not self._slots:
            self._steps, self._changes = np.zeros((2, len(self._curvatures), len(point)), point.dtype)
        memory = self._steps, self._changes, self._curvatures, self._slots
        point, used, self._slots = descend(objective, point, scaling, *memory, budget)
        return point, used
