"""One pass over a run of pairs under a fixed metric: their distances, and the scatter of those that count.

Pairs are gathered a tile at a time, so their differences never leave the cache.
"""
from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dsfrk, dtrttf, ssfrk

from blas cimport blas_int
from tiles cimport LONGEST_SIDE, tile_gemm

import numpy as np


cdef extern from "stream.h" nogil:
    void gather_double_as_double(const double*, Py_ssize_t d, const int64_t*, Py_ssize_t n, double, double*)
    void gather_double_as_float(const double*, Py_ssize_t d, const int64_t*, Py_ssize_t n, double, float*)
    void gather_float_as_double(const float*, Py_ssize_t d, const int64_t*, Py_ssize_t n, double, double*)
    void gather_float_as_float(const float*, Py_ssize_t d, const int64_t*, Py_ssize_t n, double, float*)
    void row_dots_double(const double* a, const double* b, Py_ssize_t n, Py_ssize_t d, double* out)
    void row_dots_float(const float* a, const float* b, Py_ssize_t n, Py_ssize_t d, double* out)

ctypedef fused stored:
    float
    double

cdef enum:
    # Up to LONGEST_SIDE features, products are so small that they are made in place.
    TILE = 96  # Pairs gathered at once.
    HELD = 96  # Counted pairs in one update of a scatter.
    PANEL = 32  # Columns of the metric in one product,
    STRIP = 24  # or in one of `tile_gemm.h`, which takes 12 or 24 at a time.
    BAND = 24  # Rows of a scatter in one product.
    WIDE_BLOCK = 256  # All but the last, beyond that width.


cdef inline void gather(
    const stored* table, Py_ssize_t d, const int64_t* pairs, Py_ssize_t n, double factor, floating* out,
) noexcept nogil:
    if stored is double and floating is double:
        gather_double_as_double(table, d, pairs, n, factor, out)
    elif stored is double:
        gather_double_as_float(table, d, pairs, n, factor, out)
    elif floating is double:
        gather_float_as_double(table, d, pairs, n, factor, out)
    else:
        gather_float_as_float(table, d, pairs, n, factor, out)


cdef inline void tile_distances(
    const floating* tile, Py_ssize_t n, Py_ssize_t d, const floating* folded, floating* product, double* out,
    bint own_gemm,
) noexcept nogil:
    """Each panel of columns stops at the diagonal, which saves up to half of the product.

    The narrow panel comes first, where it costs least.
    """
    cdef Py_ssize_t start = 0, stop, panel = WIDE_BLOCK if d > LONGEST_SIDE else STRIP if own_gemm else PANEL
    while start < d:
        stop = min(start + (panel if start else (d - 1) % panel + 1), d)
        tile_gemm(
            own_gemm and d <= LONGEST_SIDE, False, False, n, stop - start, stop, <floating>1, tile, d,
            folded + start, d, <floating>0, product + start, d,
        )
        start = stop
    if floating is double:
        row_dots_double(tile, product, n, d, out)
    else:
        row_dots_float(tile, product, n, d, out)


cdef inline void add_products(
    floating* rows, blas_int n, blas_int d, floating* total, bint own_gemm
) noexcept nogil:
    """Add rowsᵀ rows to the upper triangle of `total`, or to a packed one if the rows are wide."""
    cdef floating one = 1
    cdef Py_ssize_t top = 0
    if d <= LONGEST_SIDE:
        while top < d:
            tile_gemm(
                own_gemm, True, False, min(BAND, d - top), d - top, n, one, rows + top, d, rows + top, d,
                one, total + top * (d + 1), d,
            )
            top += BAND
    elif floating is double:
        dsfrk("N", "L", "N", &d, &n, &one, rows, &d, &one, total)
    else:
        ssfrk("N", "L", "N", &d, &n, &one, rows, &d, &one, total)


cdef inline void add_scatter(
    floating* rows, Py_ssize_t n, Py_ssize_t d, float* partial, double* total, bint own_gemm
) noexcept nogil:
    cdef Py_ssize_t i, size = d * d if d <= LONGEST_SIDE else d * (d + 1) // 2
    if n == 0:
        return
    if floating is double:
        add_products(rows, n, d, total, own_gemm)
    else:
        memset(partial, 0, size * sizeof(float))
        add_products(rows, n, d, partial, own_gemm)
        for i in range(size):
            total[i] += partial[i]


cdef aligned_empty(Py_ssize_t n_rows, Py_ssize_t d, dtype):
    memory = np.empty(n_rows * d + 16, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize:][:n_rows * d].reshape(n_rows, d)


def pair_differences(const stored[:, ::1] table, const int64_t[:, ::1] pairs):
    """table[j] - table[k] in float64, without NumPy's two temporary arrays."""
    cdef Py_ssize_t n = pairs.shape[0], d = table.shape[1]
    if pairs.shape[1] != 2:
        raise ValueError("Each pair must be two indices.")
    differences = np.empty((n, d))
    cdef double[:, ::1] out = differences
    if n and d:
        with nogil:
            gather(&table[0, 0], d, &pairs[0, 0], n, 1.0, &out[0, 0])
    return differences


def fold(metric, dtype):
    """The upper triangular U with vᵀUv = vᵀ metric v. Only the lower triangle is read."""
    folded = aligned_empty(len(metric), len(metric), dtype)
    np.multiply(metric.T, 2, out=folded, casting="same_kind")
    folded[np.tri(len(metric), k=-1, dtype=bool)] = 0
    np.fill_diagonal(folded, np.diag(metric))
    return folded


def scatter_pass(
    const stored[:, ::1] table, const int64_t[:, ::1] pairs, const signed char[::1] signs,
    double factor, const floating[:, ::1] folded, double reach, int stride, double cap, int thinning,
    bint own_gemm,
):
    """Squared distances of v = factor (table[j] - table[k]), with scatters and counts for each sign.

    Similar pairs come first, and all count. Of the dissimilar ones, every `thinning`-th is a candidate. A
    candidate counts if it lies within `reach`, and every `stride`-th does in any case. Pairs beyond the
    squared distance `cap` are shortened to it. The scatters Σ v vᵀ are packed, as by `triangles.pack`.
    """
    cdef Py_ssize_t n = pairs.shape[0], d = table.shape[1], start = 0, size, i, j, kind, place
    cdef bint narrow = d <= LONGEST_SIDE, counted
    cdef Py_ssize_t n_dissimilar = 0, n_packed = d * (d + 1) // 2
    cdef Py_ssize_t n_tile = TILE if narrow else WIDE_BLOCK, n_held = HELD if narrow else WIDE_BLOCK
    cdef blas_int side = d, info
    cdef floating shortening
    if d == 0 or folded.shape[0] != d or folded.shape[1] != d:
        raise ValueError("The metric must be square, and as wide as the pairs.")
    if pairs.shape[1] != 2 or signs.shape[0] != n or stride < 1 or thinning < 1:
        raise ValueError("Each pair needs two indices and a sign, and the strides must be positive.")
    dtype = np.float64 if floating is double else np.float32
    distances, scatters, counts = np.empty(n), np.zeros((2, n_packed)), np.zeros(2, np.int64)
    cdef double[::1] distance = distances
    cdef double[:, ::1] packed = scatters
    cdef double[:, ::1] scatter = aligned_empty(2, d * d, np.float64) if narrow else scatters
    cdef int64_t[::1] count = counts
    cdef floating[:, ::1] tile = aligned_empty(2 * (n_tile + n_held), d, dtype), held = tile[2 * n_tile:]
    cdef float[::1] partial = np.empty(1 if floating is double else scatter.shape[1], np.float32)
    scatter[:, :] = 0
    with nogil:
        while start < n:
            size = min(n_tile, n - start)
            gather(&table[0, 0], d, &pairs[start, 0], size, factor, &tile[0, 0])
            tile_distances(&tile[0, 0], size, d, &folded[0, 0], &tile[n_tile, 0], &distance[start], own_gemm)
            for i in range(start, start + size):
                kind = signs[i] < 0
                counted = kind == 0 or (
                    n_dissimilar % thinning == 0
                    and (distance[i] <= reach or n_dissimilar // thinning % stride == 0)
                )
                n_dissimilar += kind
                if counted:
                    place = kind * n_held + count[kind] % n_held
                    memcpy(&held[place, 0], &tile[i - start, 0], d * sizeof(floating))
                    if distance[i] > cap:
                        shortening = sqrt(cap / distance[i])
                        for j in range(d):
                            held[place, j] *= shortening
                    count[kind] += 1
                    if count[kind] % n_held == 0:
                        add_scatter(
                            &held[kind * n_held, 0], n_held, d, &partial[0], &scatter[kind, 0], own_gemm
                        )
            start += size
        for kind in range(2):
            size = count[kind] % n_held
            add_scatter(&held[kind * n_held, 0], size, d, &partial[0], &scatter[kind, 0], own_gemm)
            if narrow:
                dtrttf("N", "L", &side, &scatter[kind, 0], &side, &packed[kind, 0], &info)
    return distances, scatters, counts
