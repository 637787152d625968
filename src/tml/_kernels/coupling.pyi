import numpy as np
from typing_extensions import disjoint_base

from tml._kernels.descent import Objective

@disjoint_base
class SourceEnvelope:
    share: float
    stiffness: float
    def __init__(self, basis: np.ndarray, overlaps: np.ndarray, prior: float, smoothing: float) -> None: ...
    def __call__(self, metric: np.ndarray) -> tuple[float, np.ndarray]: ...

@disjoint_base
class CoupledObjective(Objective):
    def __init__(
        self,
        loss: Objective,
        rank: int,
        ridge: float,
        linear: np.ndarray | float,
        coupling: tuple[SourceEnvelope, float, np.ndarray | float] | None,
    ) -> None: ...
