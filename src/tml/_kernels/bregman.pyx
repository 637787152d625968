"""ITML's cyclic Bregman projections.

Each constraint changes the metric by one rank-one term. The terms of a block of constraints are held back
and applied together, so that the metric is read and written by two matrix products a block.
"""
from blas cimport blas_int, gemm

import numpy as np


cdef extern from *:
    """
    #include "simd.h"

    TML_INLINE void row_dots_body(
        const double *rows, const double *v, double *out, ptrdiff_t n, ptrdiff_t d
    ) {
        for (ptrdiff_t i = 0; i < n; i++) {
            double sum = 0;
            #pragma omp simd reduction(+ : sum)
            for (ptrdiff_t j = 0; j < d; j++) sum += rows[i * d + j] * v[j];
            out[i] = sum;
        }
    }
    TML_DISPATCH(row_dots, (const double *rows, const double *v, double *out, ptrdiff_t n, ptrdiff_t d),
                 (rows, v, out, n, d))

    TML_INLINE void add_rows_body(
        const double *rows, const double *w, double *out, ptrdiff_t n, ptrdiff_t d
    ) {
        for (ptrdiff_t i = 0; i < n; i++) {
            const double weight = w[i];
            #pragma omp simd
            for (ptrdiff_t j = 0; j < d; j++) out[j] += weight * rows[i * d + j];
        }
    }
    TML_DISPATCH(add_rows, (const double *rows, const double *w, double *out, ptrdiff_t n, ptrdiff_t d),
                 (rows, w, out, n, d))
    """
    void row_dots(const double* rows, const double* v, double* out, Py_ssize_t n, Py_ssize_t d) nogil
    void add_rows(const double* rows, const double* w, double* out, Py_ssize_t n, Py_ssize_t d) nogil


def project(
    double[:, ::1] metric,
    const double[:, ::1] differences,
    const double[::1] signs,
    double[::1] duals,
    double[::1] inverse_bounds,
    double slack_weight,
    Py_ssize_t block,
):
    """Project onto each constraint in turn, updating `metric`, `duals` and `inverse_bounds` in place."""
    cdef Py_ssize_t n = differences.shape[0], d = differences.shape[1]
    if metric.shape[0] != d or metric.shape[1] != d or d == 0 or block < 1:
        raise ValueError("The metric must be square and as wide as the differences, and block positive.")
    if signs.shape[0] != n or duals.shape[0] != n or inverse_bounds.shape[0] != n:
        raise ValueError("Each constraint needs a sign, a dual and a bound.")
    # `images` holds M v for the block; pending term j is the outer product of terms[j] and scaled[j].
    cdef double[:, ::1] images = np.empty((block, d)), terms = np.empty((block, d))
    cdef double[:, ::1] scaled = np.empty((block, d))
    cdef double[::1] overlaps = np.empty(block), betas = np.empty(block)
    cdef double damping = slack_weight / (slack_weight + 1), distance, step
    cdef Py_ssize_t start = 0, size, pending, i, j, c
    with nogil:
        while start < n:
            size, pending = min(block, n - start), 0
            gemm(
                False, False, <blas_int>size, <blas_int>d, <blas_int>d, 1.0, &differences[start, 0],
                <blas_int>d, &metric[0, 0], <blas_int>d, 0.0, &images[0, 0], <blas_int>d,
            )
            for i in range(size):
                c = start + i
                row_dots(&images[i, 0], &differences[c, 0], &distance, 1, d)
                row_dots(&terms[0, 0], &differences[c, 0], &overlaps[0], pending, d)
                for j in range(pending):
                    distance += betas[j] * overlaps[j] * overlaps[j]
                if not distance > 0:
                    continue
                step = min(duals[c], signs[c] * damping * (1 / distance - inverse_bounds[c]))
                if step == 0:
                    continue
                duals[c] -= step
                step *= signs[c]
                inverse_bounds[c] += step / slack_weight
                add_rows(&scaled[0, 0], &overlaps[0], &images[i, 0], pending, d)
                betas[pending] = step / (1 - step * distance)
                for j in range(d):
                    terms[pending, j] = images[i, j]
                    scaled[pending, j] = betas[pending] * images[i, j]
                pending += 1
            if pending:
                gemm(
                    True, False, <blas_int>d, <blas_int>d, <blas_int>pending, 1.0, &terms[0, 0],
                    <blas_int>d, &scaled[0, 0], <blas_int>d, 1.0, &metric[0, 0], <blas_int>d,
                )
            start += size
