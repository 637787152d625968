"""Table I of Zhang and Yeung: one rank-one step a pair, each followed by the exact PSD projection.

Subtracting v vᵀ from a PSD matrix turns at most one eigenvalue negative, so the projection removes one
eigenpair. Its eigenvector lies in the Krylov space of v, where Lanczos finds it in a fraction of the work
of a full reduction. A Cholesky factorisation shows when there is none.
"""
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dsyev

from blas cimport blas_int

import numpy as np


cdef extern from "rank_one.h" nogil:
    void combine_rows(const double*, Py_ssize_t n, Py_ssize_t width, const double*, bint keep, double* out)
    void row_products(const double*, Py_ssize_t n, Py_ssize_t width, const double*, double factor, double*)
    void quadratic_form(const double* matrix, Py_ssize_t width, const double* x, double* out)
    void add_outer_product(double* rows, Py_ssize_t n, Py_ssize_t width, double sign, const double* x)
    void scale_row(const double* x, Py_ssize_t width, double factor, double* out)
    void lanczos_step(
        const double* matrix, Py_ssize_t d, Py_ssize_t width, double factor, double* basis, Py_ssize_t n,
        double* weights, double* diagonal, double* length,
    )

# Both are shares of the trace: eigenvalues above -NEGLIGIBLE count as zero, and Lanczos stops at RESIDUAL.
cdef double NEGLIGIBLE = 1e-13, RESIDUAL = 1e-14
cdef enum:
    STEPS_BETWEEN_CHECKS = 12
    # Up to this width a whole Lanczos run costs little more than the Cholesky test that could save it.
    NARROW = 16

cdef struct Workspace:
    Py_ssize_t d
    Py_ssize_t width  # d, rounded up to a multiple of 4
    double* metric  # width x width
    double* basis  # (d + 1) x width
    double* diagonal
    double* off_diagonal  # Entry i joins basis rows i and i + 1.
    double* ratios
    double* weights  # 3 x width


cdef inline double squared_norm(Workspace* work, const double* x) noexcept nogil:
    cdef double result = 0
    row_products(x, 1, work.width, x, 1, &result)
    return result


cdef inline void add_outer(Workspace* work, double weight, double* x) noexcept nogil:
    """metric += weight x xᵀ. x is overwritten."""
    scale_row(x, work.width, sqrt(fabs(weight)), x)
    add_outer_product(work.metric, work.d, work.width, 1 if weight > 0 else -1, x)


cdef bint is_definite(Workspace* work, double shift) noexcept nogil:
    cdef blas_int d = work.d, width = work.width, info = 0
    cdef Py_ssize_t i
    memcpy(work.basis, work.metric, work.d * work.width * sizeof(double))
    for i in range(work.d):
        work.basis[i * work.width + i] += shift
    dpotrf("L", &d, work.basis, &width, &info)
    return info == 0


cdef double lowest_ritz_depth(Workspace* work, Py_ssize_t n, double depth) noexcept nogil:
    """The s ≥ depth at which the tridiagonal matrix plus s I is singular, or -1 on breakdown.

    Below its first row the matrix is PSD, so the first pivot is a + s - g(s) with 1 / g concave. Solving
    with the tangent of 1 / g rises to the root. `ratios` is left describing the null vector.
    """
    cdef double pull, slope, minor, previous, coupled, ratio, reach, first, change
    cdef Py_ssize_t i, _
    for _ in range(100):
        pull = slope = coupled = 0
        previous = 1
        # Each pivot is minor / previous. Carrying the minors keeps divisions out of the dependency chain.
        for i in range(n - 1, 0, -1):
            minor = (work.diagonal[i] + depth) * previous - coupled
            if not minor > 0:
                return -1
            if minor < 1e-100:
                minor, previous = minor * 1e100, previous * 1e100
            ratio = work.off_diagonal[i - 1] * previous / minor
            work.ratios[i] = ratio
            pull = ratio * work.off_diagonal[i - 1]
            coupled = work.off_diagonal[i - 1] * work.off_diagonal[i - 1] * previous
            previous = minor
            slope = ratio * ratio * (1 + slope)
        first = work.diagonal[0] + depth
        if first >= pull:
            return depth
        if slope == 0:
            change = pull - first
        else:
            reach = pull / slope
            # The root of (first + change) (reach + change) = reach pull, in the form that does not cancel.
            change = (fabs(first + reach) + sqrt((first - reach) * (first - reach) + 4 * reach * pull)) / 2
            if first + reach > 0:
                change = reach * (pull - first) / change
        if change <= RESIDUAL * (1 / (1 + slope) + depth) / 100 or change <= 4e-16 * depth:
            return depth
        depth += change
    return -1


cdef bint remove_negative_pair(Workspace* work, const double* v, double length, double trace) noexcept nogil:
    """Project by Lanczos from v, whose length is given. False, with nothing changed, on breakdown."""
    cdef Py_ssize_t i, n = 0
    cdef double* row = work.basis
    cdef double depth = NEGLIGIBLE, entry, total = 1, inverse_trace = 1 / trace
    scale_row(v, work.width, 1 / length, row)
    length = 1
    while True:
        lanczos_step(
            work.metric, work.d, work.width, inverse_trace, work.basis, n, work.weights,
            &work.diagonal[n], &length,
        )
        work.off_diagonal[n] = length
        n += 1
        row += work.width
        if length > RESIDUAL and n % STEPS_BETWEEN_CHECKS != 0:
            continue
        depth = lowest_ritz_depth(work, n, depth)
        if depth < 0:
            return False
        entry = total = work.weights[0] = 1
        for i in range(1, n):
            entry *= -work.ratios[i]
            work.weights[i] = entry
            total += entry * entry
        if not length > RESIDUAL or (depth > NEGLIGIBLE and fabs(entry) * length <= RESIDUAL * sqrt(total)):
            break
    if depth > NEGLIGIBLE:
        combine_rows(work.basis, n, work.width, work.weights, False, row)
        add_outer(work, trace * (depth / total), row)
    return True


cdef bint project_fully(Workspace* work) noexcept nogil:
    """For a matrix that has shrunk until earlier rounding errors are no longer negligible."""
    cdef blas_int d = work.d, width = work.width, n_work = 3 * work.d, info = 0
    cdef Py_ssize_t i
    memcpy(work.basis, work.metric, work.d * work.width * sizeof(double))
    dsyev("V", "L", &d, work.basis, &width, work.diagonal, work.weights, &n_work, &info)
    memset(work.metric, 0, work.d * work.width * sizeof(double))
    for i in range(work.d):
        if work.diagonal[i] > 0:
            add_outer(work, work.diagonal[i], work.basis + i * work.width)
    return info == 0


cdef bint subtract_and_project(Workspace* work, double* v, double rate, double distance) noexcept nogil:
    cdef Py_ssize_t i
    cdef double squared_length = squared_norm(work, v), removed = rate * squared_length, trace = removed
    if removed < 1e-290:
        return True
    for i in range(work.d):
        trace += work.metric[i * work.width + i]
    if not isfinite(trace):
        return False
    add_outer(work, -rate, v)
    if work.width > NARROW and distance > removed * squared_length and is_definite(work, NEGLIGIBLE * trace):
        return True
    return remove_negative_pair(work, v, sqrt(removed), trace) or project_fully(work)


def rank_one_steps(
    metric, const double[:, ::1] differences, const signed char[::1] signs,
    double learning_rate, double margin,
):
    """The PSD `metric` after a step for each pair, and each pair's squared distance from before its step."""
    cdef Py_ssize_t n = differences.shape[0], d = differences.shape[1], width = (d + 3) // 4 * 4, i
    if d == 0 or metric.shape != (d, d) or signs.shape[0] != n:
        raise ValueError("The metric must be square and as wide as the pairs, with one sign a pair.")
    # Rows start on a 32-byte boundary, so that no vector load spans two cache lines.
    memory = np.zeros((width + d + 9) * width)
    rows = memory[-memory.ctypes.data % 32 // 8:][:(width + d + 8) * width].reshape(-1, width)
    rows[:d, :d] = metric
    distances = np.empty(n)
    cdef double[::1] distance = distances
    cdef double[:, ::1] padded = rows, vectors = rows[width + d + 1:]
    cdef Workspace work = Workspace(
        d, width, &padded[0, 0], &padded[width, 0],
        &vectors[1, 0], &vectors[2, 0], &vectors[3, 0], &vectors[4, 0],
    )
    cdef double* v = &vectors[0, 0]
    cdef bint finite = True
    with nogil:
        for i in range(n):
            memcpy(v, &differences[i, 0], d * sizeof(double))
            quadratic_form(work.metric, width, v, &distance[i])
            finite = isfinite(distance[i])
            if finite and signs[i] * (1 - distance[i]) <= margin:
                if signs[i] < 0:
                    add_outer(&work, learning_rate, v)
                else:
                    finite = subtract_and_project(&work, v, learning_rate, distance[i])
            if not finite:
                break
    if not (finite and np.isfinite(rows[:d]).all()):
        raise FloatingPointError("The metric overflowed. Rescale the points, or keep scale='auto'.")
    return rows[:d, :d].copy(), distances
