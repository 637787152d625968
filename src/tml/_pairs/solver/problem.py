"""The problem that RDML, TML, STML and multi-task learning share (Zhang and Yeung 2012, 1, 3, 4 and 16):

min over M_t ⪰ 0 of  Σ_t [ L_t(M_t) + ridge / 2 ‖M_t‖² + <C, M_t> ] + transfer_weight / 2 · R(M_1, …)
"""

from dataclasses import dataclass

import numpy as np

from tml._pairs.loss.task import Task
from tml._pairs.solver.coupling import Coupling


@dataclass(frozen=True)
class Problem:
    tasks: list[Task]
    ridge: float
    coupling: Coupling | None = None
    transfer_weight: float = 0.0
    linear: np.ndarray | None = None  # C, which is PSD.
    n_threads: int = 1  # That take whole tasks.


def flat_metrics(factors: list[np.ndarray]) -> np.ndarray:
    """Each F Fᵀ as a row."""
    width = len(factors[0])
    metrics = np.empty((len(factors), width, width))
    for factor, metric in zip(factors, metrics, strict=True):
        np.dot(factor, factor.T, out=metric)
    return metrics.reshape(len(factors), -1)
