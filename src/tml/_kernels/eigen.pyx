"""Symmetric eigendecomposition without the GIL or scipy's wrapper overhead."""
from libc.math cimport log
from scipy.linalg.cython_lapack cimport dormtr, dstedc, dsyevd, dsyevr, dsytrd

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
    return _run(_decompose_lean if overwrite and len(vectors) > LONGEST_BLOCKING else _decompose, vectors)


def leading_eigh(matrix, Py_ssize_t k):
    """The last k of `eigh`'s eigenvalues and eigenvectors."""
    if not 0 < k <= len(matrix):
        raise ValueError(f"Cannot find {k} eigenvectors of {len(matrix)} rows.")
    return _run(_decompose_leading, np.array(matrix, float, order="C"), k)


def ridge_evidence(matrix, targets, ridges):
    """For a PSD matrix A and each positive ridge r: tr(Yᵀ (A + r I)⁻¹ Y) and log det(A + r I).

    A tridiagonal form of A is enough for these, and costs a third of its eigenvectors.
    """
    if not (targets.ndim == 2 and len(targets) == len(matrix) and targets.size):
        raise ValueError("Expected at least one target for each row of the matrix.")
    columns = np.array(targets.T, float, order="C")
    return _run(_evidence, np.array(matrix, float, order="C"), columns, np.array(ridges, float))


def _run(decompose, matrix, *arguments):
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"Expected a square matrix, got shape {matrix.shape}.")
    if matrix.shape[0] > 32_000:
        raise MemoryError("LAPACK's 32-bit workspace holds at most 32,000 x 32,000 values.")
    if not np.isfinite(matrix).all():
        raise FloatingPointError("A matrix overflowed during the fit. Rescale X, or keep scale='auto'.")
    if len(matrix) <= LONGEST_BLOCKING:
        return decompose(matrix, *arguments)
    pool = ThreadPoolExecutor(1, thread_name_prefix="tml")
    try:
        return pool.submit(decompose, matrix, *arguments).result()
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


def _decompose_leading(matrix, blas_int k):
    """The steps of dsyevd, of which the last turns back only k vectors. LAPACK's own subsets are slower."""
    cdef blas_int n = matrix.shape[0], n_work = 4200 + 64 * n + n * n, n_index_work = 3 + 5 * n, info = 0
    size = max(matrix.max(), -matrix.min()) or 1.0
    matrix /= size
    values, vectors = np.empty(n), np.empty((n, n))
    cdef double[:, ::1] a = matrix, z = vectors
    cdef double[::1] w = values, beside = np.empty(n), tau = np.empty(n), work = np.empty(n_work)
    cdef long long[::1] index_work = np.empty(n_index_work, dtype=np.longlong)
    with nogil:
        dsytrd("L", &n, &a[0, 0], &n, &w[0], &beside[0], &tau[0], &work[0], &n_work, &info)
        dstedc(
            "I", &n, &w[0], &beside[0], &z[0, 0], &n, &work[0], &n_work,
            <blas_int*>&index_work[0], &n_index_work, &info,
        )
        if info == 0:
            dormtr("L", "L", "N", &n, &k, &a[0, 0], &n, &tau[0], &z[n - k, 0], &n, &work[0], &n_work, &info)
    if info != 0:
        raise np.linalg.LinAlgError(f"LAPACK's dstedc failed with code {info}.")
    return size * values[n - k:], vectors[n - k:].T


def _evidence(double[:, ::1] a, double[:, ::1] columns, const double[::1] ridges):
    cdef blas_int n = a.shape[0], k = columns.shape[0], n_work = 4200 + 64 * max(n, k), info = 0
    cdef double[::1] diagonal = np.empty(n), beside = np.zeros(n), tau = np.empty(n), work = np.empty(n_work)
    with nogil:
        dsytrd("L", &n, &a[0, 0], &n, &diagonal[0], &beside[0], &tau[0], &work[0], &n_work, &info)
        dormtr("L", "L", "T", &n, &k, &a[0, 0], &n, &tau[0], &columns[0, 0], &n, &work[0], &n_work, &info)
    results = np.zeros((2, ridges.shape[0]))
    cdef double[:, ::1] sums = results, rows = np.transpose(columns).copy()
    cdef double pivot, multiple, squares
    cdef Py_ssize_t r, i, j
    with nogil:
        # L D Lᵀ, a row at a time. `work` holds that row of L⁻¹ Y.
        for r in range(ridges.shape[0]):
            work[:k], pivot, multiple = 0, diagonal[0] + ridges[r], 0
            for i in range(n):
                if i:
                    multiple = beside[i - 1] / pivot
                    pivot = diagonal[i] + ridges[r] - multiple * beside[i - 1]
                squares = 0
                for j in range(k):
                    work[j] = rows[i, j] - multiple * work[j]
                    squares += work[j] * work[j]
                sums[0, r] += squares / pivot
                sums[1, r] += log(pivot)
    return tuple(results)
