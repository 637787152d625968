"""The online rule of Zhang and Yeung (Table I), after Jin, Wang and Zhou (2009).

For each pair in turn, with difference v and sign y: unless y (1 − vᵀMv) > margin, M ← Π₊(M − η y v vᵀ).
"""

import numpy as np

from tml._kernels.rank_one import rank_one_steps
from tml._numerics.linalg.psd import project_psd
from tml._numerics.runtime.memory import Rows, read_rows


def pairs_between_interrupts(n_features: int) -> int:
    """How many steps take a few tenths of a second at worst. Ctrl-C is answered between kernel calls."""
    return int(np.clip(2**31 // n_features**3, 1, 4096))


def run_perceptron(
    start: np.ndarray, X: Rows, pairs: np.ndarray, signs: np.ndarray, learning_rate: float, margin: float
) -> np.ndarray:
    """The metric after one step for each of the (n, 2) index `pairs`, whose `signs` are +1 where similar.

    `start` is symmetric. It is projected first, so it may be indefinite.
    """
    metric = project_psd(start)
    signs = np.ascontiguousarray(signs, dtype=np.int8)
    step = pairs_between_interrupts(len(metric))
    for first in range(0, len(pairs), step):
        block = pairs[first : first + step]
        differences = read_rows(X, block[:, 0]) - read_rows(X, block[:, 1])
        metric, _ = rank_one_steps(metric, differences, signs[first : first + step], learning_rate, margin)
    return metric
