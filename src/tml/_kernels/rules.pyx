"""What the classifier's rules need from each pair of a query and a reference, a tile at a time.

A tile has a line for each reference, so that a class's minima are taken along vectors of queries.
"""
from libc.stdint cimport int64_t

from blas cimport gemm, gemv
from tiles cimport CACHE_LINE, Tiling, aligned, as_panels, checked_tiling, tile_products

import numpy as np


cdef extern from "rules.h" nogil:
    void meet(double*, const double*, double, double, Py_ssize_t, double*)


cdef void meet_one(
    const double* query, double norm, const double[:, ::1] references, const double* norms,
    const int64_t* codes, double falloff, double* line, double* nearest,
) noexcept nogil:
    """One query, for which vectors run along the references. `line` is left holding the kernel."""
    cdef Py_ssize_t n = references.shape[0], d = references.shape[1], j
    gemv(False, n, d, -2.0, &references[0, 0], d, query, 1, 0.0, line, 1)
    for j in range(n):
        line[j] = max(line[j] + norm + norms[j], 0)
        nearest[codes[j]] = min(nearest[codes[j]], line[j])
    for j in range(n if falloff else 0):
        line[j] = 1 / (1 + falloff * line[j])


def minima_and_sums(
    const double[:, ::1] queries not None, const double[:, ::1] references not None,
    const double[::1] reference_norms not None, const int64_t[::1] codes not None, Py_ssize_t n_classes,
    const double[:, ::1] coefficients not None, double falloff, tiles,
):
    """The least squared distance from each class to each query, and the kernel times `coefficients`.

    The results are (classes, queries) and (columns of coefficients, queries). The kernel is
    1 / (1 + falloff · squared distance). Rows should be centred, and the norms are squared.
    """
    cdef Py_ssize_t m = queries.shape[0], n = references.shape[0], d = queries.shape[1]
    cdef Py_ssize_t k = coefficients.shape[1], left = 0, top, width, height, j
    cdef Tiling tiling = checked_tiling(tiles)
    if not (references.shape[1] == d > 0):
        raise ValueError("Queries and references must have the same, positive number of columns.")
    if not (reference_norms.shape[0] == codes.shape[0] == coefficients.shape[0] == n):
        raise ValueError("Expected one norm, one code and one row of coefficients for each reference.")
    for j in range(n):
        if not 0 <= codes[j] < n_classes:
            raise ValueError(f"Code {codes[j]} is out of range for {n_classes} classes.")
    minima, sums = np.full((n_classes, m), np.inf), np.zeros((k, m))
    if m == 0 or n == 0:
        return minima, sums
    cdef double[:, ::1] nearest = minima, totals = sums
    cdef const double[::1] norms = np.einsum("ij,ij->i", queries, queries)
    cdef Py_ssize_t stride = min(tiling.width, m)
    cdef double[::1] scratch = np.empty(CACHE_LINE + (n if m == 1 else (tiling.height + d) * stride))
    cdef double* tile = aligned(&scratch[0])
    cdef const double* panels
    if m == 1:
        with nogil:
            meet_one(
                &queries[0, 0], norms[0], references, &reference_norms[0], &codes[0], falloff * (k > 0), tile,
                &nearest[0, 0],
            )
            if k:
                gemv(True, k, n, 1.0, &coefficients[0, 0], k, tile, 1, 0.0, &totals[0, 0], 1)
        return minima, sums
    with nogil:
        while left < m:
            width, top = min(stride, m - left), 0
            panels = as_panels(&queries[left, 0], width, d, tiling.panel, tile + tiling.height * stride)
            while top < n:
                height = min(tiling.height, n - top)
                tile_products(&references[top, 0], height, panels, 0, width, d, tiling, tile, stride)
                for j in range(height):
                    meet(
                        tile + j * stride, &norms[left], reference_norms[top + j], falloff * (k > 0), width,
                        &nearest[codes[top + j], left],
                    )
                if k:
                    gemm(
                        True, False, k, width, height, 1.0, &coefficients[top, 0], k, tile, stride, 1.0,
                        &totals[0, left], m,
                    )
                top += height
            left += width
    return minima, sums
