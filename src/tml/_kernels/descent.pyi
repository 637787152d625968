from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

@disjoint_base
class Objective:
    size: int
    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]: ...

def descend(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    scaling: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    slots: list[int],
    budget: int,
) -> tuple[np.ndarray, int, list[int]]: ...
