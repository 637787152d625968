"""Kernel ridge regression: the kernel's fill, its solve, and what leave-one-out scores need.

The kernel is 1 / (1 + falloff · squared distance), times a correlation between a source and a target row.
All work has the precision of the points. A symmetric matrix is held in its lower triangle, by rows.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from scipy.linalg.cython_blas cimport dsymv, ssymv
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, dtrtri, spotrf, spotrs, strtri

from blas cimport add_lower_products, blas_int, gemm

import numpy as np


cdef extern from "regression.h" nogil:
    void kernel_line_double(double*, Py_ssize_t, double, double, const double*, const double*, double, double)
    void kernel_line_float(float*, Py_ssize_t, float, float, const float*, const float*, float, float)

cdef enum:
    PRODUCTS_A_POLL = 1 << 31


cdef inline void kernel_line(
    floating* line, Py_ssize_t n, floating norm, floating side, const floating* norms, const floating* sides,
    double falloff, double correlation,
) noexcept nogil:
    if floating is double:
        kernel_line_double(line, n, norm, side, norms, sides, falloff, correlation)
    else:
        kernel_line_float(line, n, norm, side, norms, sides, <float>falloff, <float>correlation)


def kernel_matrix(
    const floating[:, ::1] first, first_sides, const floating[:, ::1] second, second_sides, constants
):
    """The kernel of each row of `first` with each of `second`.

    The sides are True for source rows, and `constants` is (falloff, correlation).
    """
    cdef Py_ssize_t m = first.shape[0], n = second.shape[0], d = first.shape[1], i
    if not (second.shape[1] == d > 0 and len(first_sides) == m and len(second_sides) == n):
        raise ValueError("Expected rows of one, positive width, and a side for each.")
    dtype = np.float32 if floating is float else np.float64
    values = np.empty((m, n), dtype)
    if m == 0 or n == 0:
        return values
    cdef floating[:, ::1] out = values
    cdef floating[::1] own = np.einsum("ij,ij->i", first, first)
    cdef floating[::1] norms = np.einsum("ij,ij->i", second, second)
    cdef floating[::1] own_sides = np.array(first_sides, dtype), sides = np.array(second_sides, dtype)
    cdef double falloff = constants[0], correlation = constants[1]
    with nogil:
        gemm(False, True, m, n, d, <floating>1, &first[0, 0], d, &second[0, 0], d, <floating>0, &out[0, 0], n)
        for i in range(m):
            kernel_line(&out[i, 0], n, own[i], own_sides[i], &norms[0], &sides[0], falloff, correlation)
    return values


def solve_kernel(const floating[:, ::1] points, in_source, constants, noise, targets, Py_ssize_t n_held_out):
    """With A the rows' kernel K plus diag(noise): A⁻¹ targets, the last of A⁻¹'s diagonal, and A⁻¹ K t.

    t is 1 for the target rows and 0 for the source's, and the last product leaves out K's diagonal.
    """
    cdef blas_int n = points.shape[0], d = points.shape[1], h = n_held_out, one = 1, info = 0
    if not (0 <= h <= n == len(in_source) == len(noise) == len(targets) and min(n, d) > 0):
        raise ValueError("Expected a side, a noise and targets for each row, and no more held out than rows.")
    dtype = np.float32 if floating is float else np.float64
    # LAPACK takes each right-hand side as a run of n values.
    solutions = np.empty((targets.shape[1] + 1, n), dtype)
    solutions[1:] = targets.T
    diagonal = np.zeros(h, dtype)
    cdef floating[:, ::1] gram = np.zeros((n, n), dtype), solved = solutions
    cdef floating[::1] sides = np.array(in_source, dtype), in_target = 1 - np.asarray(sides)
    cdef floating[::1] added = np.array(noise, dtype), norms = np.empty(n, dtype), inverse = diagonal
    cdef double falloff = constants[0], correlation = constants[1]
    cdef blas_int n_sides = solved.shape[0], step = max(PRODUCTS_A_POLL // n // n, 64), left = 0
    cdef Py_ssize_t i, j, first = n - h
    cdef floating unit = 1, zero = 0
    while left < d:
        with nogil:
            add_lower_products(False, n, min(step, d - left), &points[0, left], d, &gram[0, 0])
        left += step
        PyErr_CheckSignals()
    with nogil:
        for i in range(n):
            norms[i] = gram[i, i]
            kernel_line(&gram[i, 0], i, norms[i], sides[i], &norms[0], &sides[0], falloff, correlation)
            gram[i, i] = 0
        if floating is double:
            dsymv("U", &n, &unit, &gram[0, 0], &n, &in_target[0], &one, &zero, &solved[0, 0], &one)
        else:
            ssymv("U", &n, &unit, &gram[0, 0], &n, &in_target[0], &one, &zero, &solved[0, 0], &one)
        for i in range(n):
            gram[i, i] = 1 + added[i]
        if floating is double:
            dpotrf("U", &n, &gram[0, 0], &n, &info)
        else:
            spotrf("U", &n, &gram[0, 0], &n, &info)
    if info != 0:
        raise np.linalg.LinAlgError("The kernel of the rows is not positive definite.")
    PyErr_CheckSignals()
    with nogil:
        if floating is double:
            dpotrs("U", &n, &n_sides, &gram[0, 0], &n, &solved[0, 0], &n, &info)
        else:
            spotrs("U", &n, &n_sides, &gram[0, 0], &n, &solved[0, 0], &n, &info)
        # With A = L Lᵀ, the last rows of A⁻¹'s diagonal need only the inverse of the corner of L.
        if h and floating is double:
            dtrtri("U", "N", &h, <double*>&gram[first, first], &n, &info)
        elif h:
            strtri("U", "N", &h, <float*>&gram[first, first], &n, &info)
        for i in range(h):
            for j in range(i + 1):
                inverse[j] += gram[first + i, first + j] * gram[first + i, first + j]
    return solutions[1:].T, diagonal, solutions[0]
