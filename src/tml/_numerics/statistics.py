"""Class and domain statistics, added up over blocks of rows: here on threads, or on Dask's workers."""

from functools import partial

import numpy as np

from tml._kernels.groups import group_sums
from tml._numerics.blocks import Rows
from tml._numerics.dask_tasks import sum_row_blocks


def group_means(
    X: Rows, groups: np.ndarray, n_groups: int, *, n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The number of rows in each group, and their mean (zero if none). Negative groups are skipped."""
    groups = np.ascontiguousarray(groups, dtype=np.int64)
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous:
        counts, sums = group_sums(X, groups, n_groups)
    else:
        counts, sums = sum_row_blocks(partial(group_sums, n_groups=n_groups), X, groups, n_threads=n_threads)
    return counts, sums / np.maximum(counts, 1)[:, None]


def scatter_matrix(X: Rows, centre: np.ndarray, *, n_threads: int = 1) -> np.ndarray:
    """(X − centre)ᵀ (X − centre)."""
    return sum_row_blocks(partial(_block_scatter, centre), X, n_threads=n_threads)[0]


def _block_scatter(centre: np.ndarray, block: np.ndarray) -> tuple[np.ndarray]:
    centred = block - centre
    return (centred.T @ centred,)
