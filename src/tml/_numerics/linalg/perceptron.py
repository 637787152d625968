"""The online rule of Zhang and Yeung (Table I), after Jin, Wang and Zhou (2009).

For each pair in turn, with difference v and sign y: unless y (1 − vᵀMv) > margin, M ← Π₊(M − η y v vᵀ).
"""

import numpy as np

from tml._kernels.rank_one import rank_one_steps
from tml._numerics.linalg.psd import project_psd
from tml._numerics.runtime.memory import Rows, block_slices, read_rows


def perceptron_steps(
    metric: np.ndarray, differences: np.ndarray, signs: np.ndarray, learning_rate: float, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The metric after one step for each pair, and the squared distance that each pair had on arrival."""
    distances, signs = np.empty(len(signs)), np.ascontiguousarray(signs, dtype=np.int8)
    step = int(np.clip(2**31 // len(metric) ** 3, 1, 4096))  # Ctrl-C is answered between calls of the kernel.
    for first in range(0, len(signs), step):
        part = slice(first, first + step)
        metric, distances[part] = rank_one_steps(
            metric, differences[part], signs[part], learning_rate, margin
        )
    return metric, distances


def run_perceptron(
    start: np.ndarray, X: Rows, pairs: np.ndarray, signs: np.ndarray, learning_rate: float, margin: float
) -> np.ndarray:
    """The same for (n, 2) index `pairs`, from a symmetric `start`, which is projected first."""
    metric = project_psd(start)
    for part in block_slices(len(pairs), X.shape[1]):
        differences = read_rows(X, pairs[part, 0]) - read_rows(X, pairs[part, 1])
        metric, _ = perceptron_steps(metric, differences, signs[part], learning_rate, margin)
    return metric
