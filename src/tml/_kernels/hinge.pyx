"""The hinge loss over all pairs between two blocks of rows, a tile at a time.

One gemm gives a tile's squared distances. A vector loop turns them into the sums and into the coefficients
C = w y a, and another gemm applies C. Rows are sorted by class, so a row of a tile is at most three runs of
one sign each, and the loop compares no labels.
"""
from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tiles cimport CACHE_LINE, Tiling, aligned, as_panels, checked_tiling, tile_gemm, tile_products

import numpy as np


cdef extern from "hinge.h" nogil:
    void hinge_double(double*, const double*, double*, Py_ssize_t, double, double, double, double, double*)
    void hinge_float(float*, const float*, float*, Py_ssize_t, float, float, float, float, double*)

cdef struct Hinge:
    double similar_weight, dissimilar_weight, margin, smoothing

cdef struct Sums:
    double loss, smoothed, dual, curved_weight

# One block as the kernel sees it. `points`, `norms`, `carried` and `pulled` are in the working precision.
cdef struct Side:
    Py_ssize_t size
    const int64_t* codes
    const void* points
    const void* norms
    const void* carried
    double* degrees
    void* pulled


cdef inline double run(
    floating* tile, const floating* norms, floating* columns, Py_ssize_t start, Py_ssize_t stop,
    double sign, double norm, const Hinge* hinge, Sums* total,
) noexcept nogil:
    """Add the pairs from `start` to `stop` of a row to `total`, and return the sum of their coefficients."""
    cdef double sums[4]
    cdef double weight = hinge.similar_weight if sign > 0 else hinge.dissimilar_weight
    cdef double offset = hinge.margin - sign + sign * norm
    if stop <= start:
        return 0
    tile, norms, columns, stop = tile + start, norms + start, columns + start, stop - start
    if floating is double:
        hinge_double(tile, norms, columns, stop, sign, offset, sign * weight, hinge.smoothing, sums)
    else:
        hinge_float(tile, norms, columns, stop, sign, offset, sign * weight, hinge.smoothing, sums)
    total.loss += weight * sums[0]
    total.dual += weight * sums[1] * (hinge.margin - sign)
    total.smoothed += weight * sums[2]
    total.curved_weight += weight * sums[3]
    return sign * weight * sums[1]


cdef void sweep(
    Side* rows, Side* columns, Py_ssize_t rank, Py_ssize_t p, bint triangle, const Hinge* hinge, Sums* total,
    Tiling tiling, floating* scratch,
) noexcept nogil:
    cdef Py_ssize_t left = 0, stride = tiling.width, top, bottom, height, width, first, i, j, skip, low, high
    cdef floating* coefficients = aligned(scratch)
    cdef floating* column_sums = coefficients + tiling.height * stride
    cdef floating* carried = column_sums + stride
    cdef floating* line
    cdef const floating* norms
    cdef const floating* panels
    cdef const int64_t* codes
    cdef double norm, degree
    while left < columns.size:
        width = min(stride, columns.size - left)
        norms, codes = <const floating*>columns.norms + left, columns.codes + left
        memcpy(carried, <const floating*>columns.carried + left * p, width * p * sizeof(floating))
        panels = as_panels(
            <const floating*>columns.points + left * rank, width, rank, tiling.panel, carried + stride * p
        )
        top = low = high = 0
        bottom = min(rows.size, left + width) if triangle else rows.size
        while top < bottom:
            height = min(tiling.height, bottom - top)
            first = max(top - left, 0) // tiling.panel * tiling.panel if triangle and tiling.panel else 0
            tile_products(
                <const floating*>rows.points + top * rank, height, panels, first, width, rank, tiling,
                coefficients, stride,
            )
            memset(column_sums, 0, width * sizeof(floating))
            for i in range(top, top + height):
                while low < width and codes[low] < rows.codes[i]:
                    low += 1
                while high < width and codes[high] <= rows.codes[i]:
                    high += 1
                line, norm = coefficients + (i - top) * stride, (<const floating*>rows.norms)[i]
                skip = max(i + 1 - left, 0) if triangle else 0
                if skip:
                    memset(line, 0, skip * sizeof(floating))
                degree = run(line, norms, column_sums, skip, low, -1, norm, hinge, total)
                degree += run(line, norms, column_sums, max(skip, low), high, 1, norm, hinge, total)
                degree += run(line, norms, column_sums, max(skip, high), width, -1, norm, hinge, total)
                rows.degrees[i] += degree
            for j in range(width):
                columns.degrees[left + j] += column_sums[j]
            while first < width:
                j = min(tiling.depth, width - first)
                tile_gemm(
                    tiling.own_gemm, False, False, height, p, j, <floating>1, coefficients + first, stride,
                    carried + first * p, p, <floating>1, <floating*>rows.pulled + top * p, p,
                )
                if columns.pulled:
                    tile_gemm(
                        tiling.own_gemm, True, False, j, p, height, <floating>1, coefficients + first, stride,
                        <const floating*>rows.carried + top * p, p,
                        <floating>1, <floating*>columns.pulled + (left + first) * p, p,
                    )
                first += j
            top += height
        left += width


cdef Side describe(
    const int64_t[::1] codes, const floating[:, ::1] points, const floating[::1] norms,
    const floating[:, ::1] carried, double[::1] degrees, floating[:, ::1] pulled,
) except *:
    if not (codes.shape[0] == points.shape[0] == norms.shape[0] == carried.shape[0] > 0):
        raise ValueError("A block's arrays must have the same, positive number of rows.")
    cdef Side side = Side(len(codes), &codes[0], &points[0, 0], &norms[0], &carried[0, 0], &degrees[0], NULL)
    if pulled is not None:
        side.pulled = &pulled[0, 0]
    return side


def hinge_block(tuple rows, tuple columns, tuple hinge, bint triangle, forward, backward, tiles):
    """Sums over the pairs of a row and a column; with `triangle`, only those above the diagonal.

    `rows` and `columns` are (sorted codes, points, norms, carried), where a pair's squared distance is the
    sum of its norms less twice the product of its points. `hinge` is (similar weight, dissimilar weight,
    margin, smoothing), and `tiles` is a Tiling. Adds C times the columns' carried to `forward`, and Cᵀ
    times the rows' carried to `backward`, which may be None. Returns (loss, smoothed, dual, curved weight),
    and the row and column sums of C.
    """
    cdef Py_ssize_t m = len(rows[0]), n = len(columns[0]), rank = rows[1].shape[1], p = rows[3].shape[1]
    if columns[1].shape[1] != rank or columns[3].shape[1] != p or min(rank, p) < 1:
        raise ValueError("Both blocks must have the same, positive widths.")
    if forward.shape != (m, p) or (backward is not None and backward.shape != (n, p)):
        raise ValueError("The outputs must have the shapes of what is carried.")
    cdef Tiling tiling = checked_tiling(tiles)
    dtype = rows[1].dtype
    row_degrees, column_degrees = np.zeros(m), np.zeros(n)
    scratch = np.empty(CACHE_LINE + (tiling.height + 1 + p + rank) * tiling.width, dtype)
    cdef Hinge settings = Hinge(hinge[0], hinge[1], hinge[2], hinge[3])
    cdef Sums total = Sums(0, 0, 0, 0)
    cdef Side a, b
    cdef float[::1] scratch32
    cdef double[::1] scratch64
    if dtype == np.float32:
        a = describe[float](rows[0], rows[1], rows[2], rows[3], row_degrees, forward)
        b = describe[float](columns[0], columns[1], columns[2], columns[3], column_degrees, backward)
        scratch32 = scratch
        settings.smoothing *= settings.smoothing > 1e-37  # Its inverse must be finite.
        with nogil:
            sweep(&a, &b, rank, p, triangle, &settings, &total, tiling, &scratch32[0])
    else:
        a = describe[double](rows[0], rows[1], rows[2], rows[3], row_degrees, forward)
        b = describe[double](columns[0], columns[1], columns[2], columns[3], column_degrees, backward)
        scratch64 = scratch
        settings.smoothing *= settings.smoothing > 1e-307
        with nogil:
            sweep(&a, &b, rank, p, triangle, &settings, &total, tiling, &scratch64[0])
    sums = np.array([total.loss, total.smoothed, total.dual, total.curved_weight])
    return sums, row_degrees, column_degrees
