"""Symmetric eigendecomposition without the GIL or scipy's wrapper overhead."""
from scipy.linalg.cython_lapack cimport dsyevd, dsyevr

from blas cimport blas_int

from concurrent.futures import ThreadPoolExecutor

import numpy as np

# LAPACK cannot be interrupted. Past this size it runs on a thread, so that the caller still answers Ctrl-C.
cdef Py_ssize_t LONGEST_BLOCKING = 1000


def eigh(matrix, bint overwrite=False):
    """Rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    `overwrite` reads only the lower triangle, and takes least memory if the matrix is in Fortran's order.
    """
    vectors = np.require(matrix.T, float, "CAW") if overwrite else np.array(matrix, float, order="C")
    if vectors.ndim != 2 or vectors.shape[0] != vectors.shape[1]:
        raise ValueError(f"Expected a square matrix, got shape {vectors.shape}.")
    if vectors.shape[0] > 32_000:
        raise MemoryError("LAPACK's 32-bit workspace holds at most 32,000 x 32,000 values.")
    if not np.isfinite(vectors).all():
        raise FloatingPointError("A matrix overflowed during the fit. Rescale X, or keep scale='auto'.")
    if len(vectors) <= LONGEST_BLOCKING:
        return _decompose(vectors)
    pool = ThreadPoolExecutor(1, thread_name_prefix="tml")
    try:
        return pool.submit(_decompose_lean if overwrite else _decompose, vectors).result()
    finally:
        pool.shutdown(wait=False)


def _decompose(vectors):
    cdef blas_int n = vectors.shape[0], info = 0
    values = np.empty(n)
    if n == 0:
        return values, vectors
    cdef blas_int n_work = 1 + 38 * n + 2 * n * n, n_index_work = 3 + 5 * n
    cdef double[:, ::1] a = vectors
    cdef double[::1] w = values, work = np.empty(n_work)
    cdef long long[::1] index_work = np.empty(n_index_work, dtype=np.longlong)
    with nogil:
        dsyevd(
            "V", "L", &n, &a[0, 0], &n, &w[0], &work[0], &n_work,
            <blas_int*>&index_work[0], &n_index_work, &info,
        )
    if info != 0:
        raise np.linalg.LinAlgError(f"LAPACK's dsyevd failed with code {info}.")
    return values, vectors.T


def _decompose_lean(double[:, ::1] a):
    """About as fast as dsyevd, with one more matrix in place of two."""
    cdef blas_int n = a.shape[0], n_work = 70 * n, n_index_work = 10 * n, first = 1, n_found = 0, info = 0
    cdef double zero = 0
    values, vectors = np.empty(n), np.empty((n, n))
    cdef double[:, ::1] z = vectors
    cdef double[::1] w = values, work = np.empty(n_work)
    cdef long long[::1] index_work = np.empty(n_index_work + 2 * n, dtype=np.longlong)
    with nogil:
        dsyevr(
            "V", "A", "L", &n, &a[0, 0], &n, &zero, &zero, &first, &n, &zero, &n_found, &w[0], &z[0, 0], &n,
            <blas_int*>&index_work[n_index_work], &work[0], &n_work,
            <blas_int*>&index_work[0], &n_index_work, &info,
        )
    if info != 0:
        raise np.linalg.LinAlgError(f"LAPACK's dsyevr failed with code {info}.")
    return values, vectors.T
