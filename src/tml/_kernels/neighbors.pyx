"""Exact nearest neighbours between two blocks of rows.

A gemm on centred rows gives a lower bound on each squared distance of a tile. The few pairs whose bound could
enter a list are measured again from their differences, in float64. So the lists depend neither on the gemm's
precision, nor on the tiles, nor on the order in which blocks meet.
"""
from cython cimport auto_pickle, floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint32_t, uint64_t

from tiles cimport CACHE_LINE, Tiling, aligned, as_panels, checked_tiling, tile_products

import numpy as np


cdef extern from "neighbors.h" nogil:
    enum: GROUP "TML_GROUP"
    int lowest_bit(uint32_t)
    void squared_distance(const double*, const double*, Py_ssize_t, double*)
    void place_double(const double*, const double*, double, Py_ssize_t, double*, double*)
    void place_float(const double*, const double*, double, Py_ssize_t, float*, double*)
    void screen_double(const double*, const double*, const double*, Py_ssize_t, Py_ssize_t, int, uint32_t*)
    void screen_float(const float*, const float*, const float*, Py_ssize_t, Py_ssize_t, int, uint32_t*)

cdef enum:
    MAX_GROUPS = 32

# What the screen knows of each row. A reach is the distance that a candidate for that list must not pass.
cdef enum:
    NORM, CODE, REACH, N_NOTES = 4

cdef double LARGEST_NORM = 1e36  # Below it, no float32 product overflows.
cdef double UNDERFLOW = 1e-30


@auto_pickle(False)
cdef class Block:
    """Consecutive rows, the first of which has the index `start`, and the lists that they collect.

    `distances` and `indices` are (rows, lists, k) max-heaps that begin as inf and -1, or None where the rows
    only serve as references. With `codes` there are two lists: own class, then other classes.
    """
    cdef const double[:, ::1] rows
    cdef const int64_t[::1] codes
    cdef double[:, :, ::1] distances
    cdef int64_t[:, :, ::1] indices
    cdef int64_t start
    cdef bint by_class, collects

    def __init__(self, rows, start, codes, distances, indices):
        self.rows, self.start, self.codes = rows, start, codes
        self.distances, self.indices = distances, indices
        self.by_class, self.collects = codes is not None, distances is not None
        if self.by_class and len(codes) != len(rows):
            raise ValueError("Expected one code a row.")
        if self.collects and not (
            distances.shape == indices.shape
            and distances.shape[:2] == (len(rows), 1 + self.by_class)
            and distances.shape[2] > 0
        ):
            raise ValueError("The lists do not match the rows.")


cdef inline bint before(double distance, int64_t index, double other, int64_t other_index) noexcept nogil:
    # Unsigned, so that the empty place -1 comes last.
    return distance < other or (distance == other and <uint64_t>index < <uint64_t>other_index)


cdef inline void replace_top(
    double* distances, int64_t* indices, Py_ssize_t k, double distance, int64_t index
) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < k:
        if child + 1 < k:
            child += before(distances[child], indices[child], distances[child + 1], indices[child + 1])
        if not before(distance, index, distances[child], indices[child]):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


cdef inline floating reach(double distance, double scale, floating* _) noexcept nogil:
    return <floating>(distance * scale * scale + UNDERFLOW)


cdef inline void offer(
    Block block, Py_ssize_t row, int which, double distance, int64_t index, double scale, floating* note
) noexcept nogil:
    cdef double* distances = &block.distances[row, which, 0]
    cdef int64_t* indices = &block.indices[row, which, 0]
    if before(distance, index, distances[0], indices[0]):
        replace_top(distances, indices, block.distances.shape[2], distance, index)
        note[0] = reach(distances[0], scale, note)


cdef void place(
    Block block, Py_ssize_t first, Py_ssize_t count, const double* centre, double scale,
    floating* placed, floating* notes, Py_ssize_t stride,
) noexcept nogil:
    """Centre and scale rows for the gemm, and write their notes."""
    cdef Py_ssize_t i, which, d = block.rows.shape[1]
    cdef double norm
    # Shrinking the norms by this much covers every rounding error of the bound.
    cdef double shrink = 1 - (2 * d + 16) * (DBL_EPSILON if floating is double else FLT_EPSILON)
    for i in range(count):
        if floating is double:
            place_double(&block.rows[first + i, 0], centre, scale, d, placed + i * d, &norm)
        else:
            place_float(&block.rows[first + i, 0], centre, scale, d, placed + i * d, &norm)
        notes[NORM * stride + i] = <floating>(norm * shrink) if norm < LARGEST_NORM else NAN
        notes[CODE * stride + i] = block.codes[first + i] if block.by_class else 0
        for which in range(1 + block.by_class):
            notes[(REACH + which) * stride + i] = (
                reach(block.distances[first + i, which, 0], scale, notes) if block.collects else -INFINITY
            )


cdef inline void measure(
    Block queries, Py_ssize_t i, Block references, Py_ssize_t j, double product, double scale,
    floating* row, floating* column, Py_ssize_t stride,
) noexcept nogil:
    """Offer a pair that passed the screen to both of its rows, whose notes are `row` and `column`."""
    cdef int which = queries.by_class and queries.codes[i] != references.codes[j]
    cdef double distance, bound = product + column[NORM] + row[NORM]
    row, column = row + (REACH + which) * stride, column + (REACH + which) * stride
    if bound > row[0] and bound > column[0]:  # The reach has fallen since the screen.
        return
    squared_distance(&queries.rows[i, 0], &references.rows[j, 0], queries.rows.shape[1], &distance)
    offer(queries, i, which, distance, references.start + j, scale, row)
    if references.collects and column != row:
        offer(references, j, which, distance, queries.start + i, scale, column)


cdef void sweep(
    Block queries, Block references, const double* centre, double scale, bint exclude_self, Tiling tiling,
    floating[:, ::1] placed, floating[:, ::1] notes, floating* scratch,
) noexcept nogil:
    cdef Py_ssize_t m = queries.rows.shape[0], n = references.rows.shape[0], d = queries.rows.shape[1]
    cdef Py_ssize_t stride = notes.shape[1], padded = stride - m, left = 0
    cdef Py_ssize_t top, bottom, width, height, first, i, j, group, n_groups, at
    cdef bint triangle = queries is references, by_class = queries.by_class
    cdef uint32_t masks[MAX_GROUPS]
    cdef uint32_t mask
    cdef floating* products = aligned(scratch)
    cdef floating* line
    cdef const floating* panels
    place(queries, 0, m, centre, scale, &placed[0, 0], &notes[0, 0], stride)
    while left < n:
        width = min(tiling.width, n - left)
        n_groups = (width + GROUP - 1) // GROUP
        # A tile of references stands after the queries, unless it is among them.
        at = left if triangle else m
        if not triangle:
            place(references, left, width, centre, scale, &placed[at, 0], &notes[0, at], stride)
        panels = as_panels(&placed[at, 0], width, d, tiling.panel, products + tiling.height * padded)
        top, bottom = 0, left + width if triangle else m
        while top < bottom:
            height = min(tiling.height, bottom - top)
            first = max(top - left, 0) // tiling.panel * tiling.panel if triangle and tiling.panel else 0
            tile_products(&placed[top, 0], height, panels, first, width, d, tiling.panel, products, padded)
            for i in range(top, top + height):
                line = products + (i - top) * padded
                if floating is double:
                    screen_double(line, &notes[0, i], &notes[0, at], stride, n_groups, by_class, masks)
                else:
                    screen_float(line, &notes[0, i], &notes[0, at], stride, n_groups, by_class, masks)
                first = max(i - left, 0) if triangle else 0
                for group in range(first // GROUP, n_groups):
                    mask = masks[group]
                    while mask:
                        j = group * GROUP + lowest_bit(mask)
                        mask &= mask - 1
                        if first <= j < width and not (
                            exclude_self and queries.start + i == references.start + left + j
                        ):
                            measure(
                                queries, i, references, left + j, line[j], scale,
                                &notes[0, i], &notes[0, at + j], stride,
                            )
            top += height
        left += width


def search(
    Block queries not None, Block references not None, const double[::1] centre, double scale,
    bint exclude_self, bint single, tiles,
):
    """Offer each reference to each query's lists, and the reverse if the references collect too.

    `centre` and `scale` should bring the rows near the unit ball; they affect only the speed, as do `single`
    (a float32 gemm) and `tiles`. Codes must be exact in the gemm's precision.
    """
    cdef Py_ssize_t m = queries.rows.shape[0], n = references.rows.shape[0], d = centre.shape[0]
    cdef Tiling tiling = checked_tiling(tiles)
    if not (queries.rows.shape[1] == references.rows.shape[1] == d > 0):
        raise ValueError("Queries and references must have the same, positive number of columns.")
    if not queries.collects or queries.by_class != references.by_class or tiling.width > MAX_GROUPS * GROUP:
        raise ValueError("The blocks or the tile size do not suit a search.")
    if m == 0 or n == 0:
        return
    dtype = np.float32 if single else np.float64
    cdef Py_ssize_t width = (min(tiling.width, n) + GROUP - 1) // GROUP * GROUP
    placed = np.empty((m + width, d), dtype)
    notes = np.zeros((N_NOTES, m + width), dtype)
    tiling.height = min(tiling.height, m)
    scratch = np.zeros(CACHE_LINE + (tiling.height + d) * width, dtype)
    cdef float[:, ::1] placed32, notes32
    cdef float[::1] scratch32
    cdef double[:, ::1] placed64, notes64
    cdef double[::1] scratch64
    cdef const double* origin = &centre[0]
    if single:
        placed32, notes32, scratch32 = placed, notes, scratch
        with nogil:
            sweep(queries, references, origin, scale, exclude_self, tiling, placed32, notes32, &scratch32[0])
    else:
        placed64, notes64, scratch64 = placed, notes, scratch
        with nogil:
            sweep(queries, references, origin, scale, exclude_self, tiling, placed64, notes64, &scratch64[0])


def sort_lists(double[:, :, ::1] distances, int64_t[:, :, ::1] indices):
    """Turn each heap into a rising list, in place."""
    cdef Py_ssize_t row, which, last
    cdef double distance
    cdef int64_t index
    for which in range(3):
        if distances.shape[which] != indices.shape[which]:
            raise ValueError("Distances and indices differ in shape.")
    with nogil:
        for row in range(distances.shape[0]):
            for which in range(distances.shape[1]):
                for last in range(distances.shape[2] - 1, 0, -1):
                    distance, index = distances[row, which, last], indices[row, which, last]
                    distances[row, which, last] = distances[row, which, 0]
                    indices[row, which, last] = indices[row, which, 0]
                    replace_top(&distances[row, which, 0], &indices[row, which, 0], last, distance, index)
