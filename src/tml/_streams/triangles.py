"""Symmetric matrices in half of the memory, as LAPACK's rectangular full packed format holds them.

Unpacked, one is a lower triangle in Fortran's order, which LAPACK can work on in place.
"""

import math

import numpy as np
from scipy.linalg import lapack


def packed_length(side: int) -> int:
    return side * (side + 1) // 2


def pack(lower: np.ndarray) -> np.ndarray:
    return lapack.dtrttf(lower, uplo="L")[0]


def unpack(packed: np.ndarray) -> np.ndarray:
    return lapack.dtfttr(math.isqrt(2 * len(packed)), packed, uplo="L")[0]


def packed_product(factor: np.ndarray) -> np.ndarray:
    """F Fᵀ."""
    product = np.zeros(packed_length(len(factor)))
    return lapack.dsfrk(*factor.shape, 1.0, factor, 0.0, product, uplo="L", overwrite_c=True)


def add_to_diagonal(matrix: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    matrix[np.diag_indices(len(matrix))] += values
    return matrix


def cholesky_in_place(lower: np.ndarray) -> np.ndarray:
    root, info = lapack.dpotrf(lower, lower=True, overwrite_a=True)
    if info:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return root
