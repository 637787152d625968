"""Means, medians and other summaries of a table of rows."""

from functools import lru_cache, partial

import numpy as np

from tml._kernels.denoise import expectations
from tml._kernels.groups import group_sums
from tml._numerics.runtime.dask_tasks import sum_row_blocks
from tml._numerics.runtime.memory import Rows

_FEWEST_DIMENSIONS = 2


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


def jda_scaled(gaps: np.ndarray, sizes: np.ndarray, n_classes: int) -> np.ndarray:
    """Rows G with GᵀG = XᵀNX, for the MMD matrix N = C e_0 e_0ᵀ + Σ e_c e_cᵀ of JDA, scaled to unit norm.

    `gaps` holds the Xᵀe: the gap between the domains' means, and then that of each class in both. `sizes`
    holds the two counts of rows behind each.
    """
    # ‖N‖ is the norm of the e's Gram matrix: e_0·e_0 = e_0·e_c = 1/n_s + 1/n_t, and the e_c are orthogonal.
    squares = (1 / sizes).sum(axis=1)
    overall, within = squares[0], squares[1:]
    root = (overall**2 * n_classes * (n_classes + 2 * len(within)) + within @ within) ** 0.25
    return np.vstack([np.sqrt(n_classes) * gaps[0], gaps[1:]]) / root


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to unit length; a zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(lengths > 0, lengths, 1.0)


def suits_unit_length(rows: np.ndarray, n_components: int | None) -> bool:
    """Unit length costs a dimension, which leaves only a sign of one, and only an angle of two."""
    if min(rows.shape[1], n_components or rows.shape[1]) <= _FEWEST_DIMENSIONS:
        return False
    # A few rows nearly always settle it.
    samples = (part - part[0] for part in (rows[:: len(rows) // 16 + 1], rows))
    return any(np.linalg.matrix_rank(sample, rtol=1e-6) > _FEWEST_DIMENSIONS for sample in samples)


def column_medians(rows: np.ndarray) -> np.ndarray:
    """The upper ones, which are values of the columns, so that whole numbers stay whole."""
    columns = rows.T.copy()
    columns.partition(len(rows) // 2, axis=1)
    return columns[:, len(rows) // 2].copy()


def fingerprints(X: np.ndarray) -> np.ndarray:
    """One number for each row, from its values alone. Its rank is kept if X is scaled or moved."""
    return np.einsum("ij,j->i", X, fingerprint_weights(X.shape[1]))


@lru_cache(maxsize=4)
def fingerprint_weights(width: int) -> np.ndarray:
    """Shared between callers: do not write to it."""
    return np.cos(np.arange(1.0, width + 1) ** 2)


def scrambled(values: np.ndarray) -> np.ndarray:
    """Multiply and fold uint64 in place, as the SplitMix64 generator does. The high bits are well mixed."""
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(31)
    values *= np.uint64(0x94D049BB133111EB)
    return values


def order_by_value(X: np.ndarray) -> np.ndarray:
    """An order of the rows that depends on their values alone."""
    return np.argsort(fingerprints(X - X.mean(axis=0)), kind="stable")


def denoising_expectations(scatter: np.ndarray, rates: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U = E[XᵀX̃] and V = E[X̃ᵀX̃], given XᵀX and one dropout rate, or one for each feature.

    Marginalised denoising (Chen et al. 2012) has E‖X − X̃M‖² = tr(XᵀX) − 2 tr(U M) + tr(M V M).
    """
    rates = np.ascontiguousarray(np.broadcast_to(rates, len(scatter)), dtype=np.float64)
    return expectations(np.ascontiguousarray(scatter, dtype=np.float64), rates)
