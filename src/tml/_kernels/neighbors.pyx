"""Exact nearest neighbours between two blocks of rows.

A gemm on centred rows bounds each squared distance of a tile from both sides. The few pairs whose lower bound
is within a row's k least upper bounds are measured again from their differences, in float64. So the lists
depend neither on the gemm's precision, nor on the tiles, nor on the order in which blocks meet.
"""
from cython cimport auto_pickle, floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint32_t

from heaps cimport enter, replace_top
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
    MOST_WAITING = 1 << 18
    NARROWEST_QUEUED = 64  # Shorter rows are measured faster than they are queued.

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
    cdef double[:, :, ::1] ceilings  # During a search, max-heaps of scaled upper bounds.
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


cdef struct Waiting:
    int query, reference
    double floor


cdef struct Queue:
    Waiting* pairs
    Py_ssize_t length, capacity


cdef inline double shrinkage(Py_ssize_t d, floating* _) noexcept nogil:
    """Shrinking the norms by this much covers every rounding error of the bound."""
    return 1 - (2 * d + 16) * (DBL_EPSILON if floating is double else FLT_EPSILON)


cdef inline void lower_ceiling(
    Block block, Py_ssize_t row, int which, double ceiling, floating* reach
) noexcept nogil:
    cdef double* heap = &block.ceilings[row, which, 0]
    cdef Py_ssize_t at = 0, child = 1, k = block.ceilings.shape[2]
    if not ceiling < heap[0]:
        return
    while child < k:
        child += child + 1 < k and heap[child] < heap[child + 1]
        if heap[child] <= ceiling:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = ceiling
    reach[0] = <floating>heap[0]


cdef inline void offer(Block block, Py_ssize_t row, int which, double distance, int64_t index) noexcept nogil:
    enter(
        &block.distances[row, which, 0], &block.indices[row, which, 0], block.distances.shape[2],
        distance, index,
    )


cdef void place(
    Block block, Py_ssize_t first, Py_ssize_t count, const double* centre, double scale,
    floating* placed, floating* notes, Py_ssize_t stride,
) noexcept nogil:
    """Centre and scale rows for the gemm, and write their notes."""
    cdef Py_ssize_t i, which, d = block.rows.shape[1]
    cdef double norm, shrink = shrinkage(d, placed)
    for i in range(count):
        if floating is double:
            place_double(&block.rows[first + i, 0], centre, scale, d, placed + i * d, &norm)
        else:
            place_float(&block.rows[first + i, 0], centre, scale, d, placed + i * d, &norm)
        notes[NORM * stride + i] = <floating>(norm * shrink) if norm < LARGEST_NORM else NAN
        notes[CODE * stride + i] = block.codes[first + i] if block.by_class else 0
        for which in range(1 + block.by_class):
            notes[(REACH + which) * stride + i] = (
                <floating>block.ceilings[first + i, which, 0] if block.collects else -INFINITY
            )


cdef inline void consider(
    Block queries, Py_ssize_t i, Block references, Py_ssize_t j, double product, double slack, double scale,
    floating* row, floating* column, Py_ssize_t stride, Queue* queue,
) noexcept nogil:
    """Queue a pair that passed the screen, and tighten the reach of its rows, whose notes are given."""
    cdef int which = queries.by_class and queries.codes[i] != references.codes[j]
    cdef double norms = <double>column[NORM] + row[NORM], floor = product + norms
    cdef double ceiling = floor + slack * norms + UNDERFLOW
    row, column = row + (REACH + which) * stride, column + (REACH + which) * stride
    if floor > row[0] and floor > column[0]:  # The reach has fallen since the screen.
        return
    if queries.rows.shape[1] < NARROWEST_QUEUED:
        measure(queries, i, references, j, which)
        row[0] = <floating>(queries.distances[i, which, 0] * scale * scale + UNDERFLOW)
        if references.collects:
            column[0] = <floating>(references.distances[j, which, 0] * scale * scale + UNDERFLOW)
        return
    lower_ceiling(queries, i, which, ceiling, row)
    if references.collects and column != row:
        lower_ceiling(references, j, which, ceiling, column)
    queue.pairs[queue.length] = Waiting(<int>i, <int>j, floor)
    queue.length += 1
    if queue.length == queue.capacity:
        empty(queue, queries, references)


cdef inline void measure(
    Block queries, Py_ssize_t i, Block references, Py_ssize_t j, int which
) noexcept nogil:
    cdef double distance
    squared_distance(&queries.rows[i, 0], &references.rows[j, 0], queries.rows.shape[1], &distance)
    offer(queries, i, which, distance, references.start + j)
    if references.collects and not (queries is references and i == j):
        offer(references, j, which, distance, queries.start + i)


cdef void empty(Queue* queue, Block queries, Block references) noexcept nogil:
    """Measure the waiting pairs that are still within reach, which few are."""
    cdef Py_ssize_t at, i, j
    cdef int which
    cdef double floor
    for at in range(queue.length):
        i, j, floor = queue.pairs[at].query, queue.pairs[at].reference, queue.pairs[at].floor
        which = queries.by_class and queries.codes[i] != references.codes[j]
        if not floor > queries.ceilings[i, which, 0] or (
            references.collects and not floor > references.ceilings[j, which, 0]
        ):
            measure(queries, i, references, j, which)
    queue.length = 0


cdef void sweep(
    Block queries, Block references, const double* centre, double scale, bint exclude_self, Tiling tiling,
    floating[:, ::1] placed, floating[:, ::1] notes, floating* scratch, Queue* queue,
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
    cdef double shrink = shrinkage(d, scratch), slack = 2 / shrink - 2 if shrink > 0 else INFINITY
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
            tile_products(&placed[top, 0], height, panels, first, width, d, tiling, products, padded)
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
                            consider(
                                queries, i, references, left + j, line[j], slack, scale,
                                &notes[0, i], &notes[0, at + j], stride, queue,
                            )
            top += height
        left += width
    empty(queue, queries, references)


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
    cdef Block block
    for block in (queries, references):
        if block.collects:
            with np.errstate(all="ignore"):
                block.ceilings = np.asarray(block.distances) * scale * scale + UNDERFLOW
    cdef Queue queue = Queue(NULL, 0, min(m * n, MOST_WAITING) if d >= NARROWEST_QUEUED else 1)
    cdef int64_t[::1] room = np.empty(queue.capacity * sizeof(Waiting) // 8, np.int64)
    queue.pairs = <Waiting*>&room[0]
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
            sweep(
                queries, references, origin, scale, exclude_self, tiling,
                placed32, notes32, &scratch32[0], &queue,
            )
    else:
        placed64, notes64, scratch64 = placed, notes, scratch
        with nogil:
            sweep(
                queries, references, origin, scale, exclude_self, tiling,
                placed64, notes64, &scratch64[0], &queue,
            )


def offer_listed(
    Block queries not None, const int64_t[::1] rows, const int64_t[:, ::1] candidates,
    const double[:, ::1] references, const int64_t[::1] next_copy, bint exclude_self,
):
    """Offer each of the queries' `rows` its `candidates`, and their copies, which rise along `next_copy`."""
    cdef Py_ssize_t at, place, i, j, _, n = references.shape[0], d = references.shape[1]
    cdef double distance
    if not (queries.collects and queries.rows.shape[1] == d > 0 and len(candidates) == len(rows)):
        raise ValueError("The candidates or the references do not match the queries.")
    if len(next_copy) != n:
        raise ValueError("Expected one link a reference.")
    with nogil:
        for at in range(candidates.shape[0]):
            for place in range(candidates.shape[1]):
                i, j = rows[at], candidates[at, place]
                if not (0 <= i < queries.rows.shape[0] and 0 <= j < n):
                    continue
                squared_distance(&queries.rows[i, 0], &references[j, 0], d, &distance)
                for _ in range(queries.distances.shape[2] + exclude_self):
                    if not (exclude_self and j == queries.start + i):
                        offer(queries, i, 0, distance, j)
                    j = next_copy[j]
                    if not 0 <= j < n:
                        break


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
