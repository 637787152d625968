"""Coordinates for rows that are fewer than their columns, in which rough fits cost less.

With X Xᵀ = L Lᵀ, the rows of L lie to one another as those of X do. A small ridge lets float32 factor it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tml._numerics.blocks import block_slices
from tml._numerics.dask_tasks import add_tuples
from tml._numerics.threads import ordered_map
from tml._pairs.loss.pair_loss import ListedPairLoss
from tml._pairs.loss.task import PairOptions, Task
from tml._pairs.loss.wide_task import WideTask

_MOST_ROWS = 3000  # Past this, X Xᵀ costs what the passes save.
_RIDGE = 1e-3  # Of the mean squared length.


@dataclass(frozen=True)
class RowSpan:
    X: np.ndarray
    task: WideTask  # Its rows are L.

    def factor_out(self, factor: np.ndarray) -> np.ndarray:
        """The factor that does to X what `factor` does to L."""
        weights = solve_triangular(self.task.X.T, factor.astype(np.float32), check_finite=False)
        return (self.X.T @ weights).astype(np.float64)


def span_of(task: Task | WideTask, options: PairOptions) -> RowSpan | None:
    """None unless it would save time."""
    n_rows, width = task.X.shape
    if not isinstance(task, WideTask) or n_rows > min(_MOST_ROWS, width / 2):
        return None
    parts = [task.X[:, columns] for columns in block_slices(width, n_rows // 2)]
    [gram] = add_tuples(ordered_map(lambda part: (part @ part.T,), parts, options.n_threads))
    gram[np.diag_indices(n_rows)] += _RIDGE * np.trace(gram) / n_rows
    upper, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:
        return None
    loss = ListedPairLoss(upper.T, task.pair_set, options.margin, options.n_threads, np.float32)
    return RowSpan(task.X, replace(task, X=upper.T, loss=loss))
