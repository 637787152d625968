"""RDML's smoothed objective over a list of pairs, as a function of the factor F of M = F Fᵀ.

A pass has three phases: the rows are embedded, the pairs are measured, and their forces are carried back to
F. Each is cut into parts that threads can share, and the parts are added up in a fixed order.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython cimport auto_pickle, floating
from libc.math cimport sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from pair_loops cimport (
    hinge_slopes, pair_distances_double, pair_distances_float, pair_forces_double, pair_forces_float,
)
from tiles cimport aligned, tile_gemm

from .descent cimport Objective

from functools import partial

import numpy as np

cdef enum:
    EMBED, MEASURE, PULL
    LANES = 8  # Embedded rows are padded with zeros to whole vectors.
    STAIR = 48  # Rows of a triangular X in one product, which stops at their diagonal.
    SHALLOW = 128  # Up to this width, a whole X is multiplied as a tile is.
    PRODUCTS_A_POLL = 1 << 28


cdef struct Pairs:
    Py_ssize_t count
    const ptrdiff_t* ends
    const ptrdiff_t* starts
    const ptrdiff_t* links
    const double* signed_weights
    const double* anchors
    double* distances
    double* slopes
    double* strengths
    double margin, smoothing


@auto_pickle(False)
cdef class PairObjective(Objective):
    """The smoothed hinge loss plus ridge / 2 ‖FᵀF‖², for a flattened F of `rank` columns.

    `rows` is (X, whether it is lower triangular, `own_gemm` as in a Tiling), and the passes have the
    precision of X. `pairs` is (pairs, starts, links, signed weights), with the middle two from
    `links_by_row`. `state` has four rows, with an entry for each pair: the anchors are read, and the
    distances, slopes and strengths overwritten. `hinge` is (margin, smoothing). `share(work, parts)` calls
    work on each part, or is None to take them in turn. `poll` is called now and then, and may raise.
    """
    cdef object arrays, share, poll
    cdef Pairs pairs
    cdef bint single, is_lower, own_gemm, is_shared
    cdef Py_ssize_t n_rows, width, rank, stride, longest
    cdef Py_ssize_t n_parts[3]
    cdef double ridge, unpolled
    cdef const void* X
    cdef void* factor
    cdef void* embedded
    cdef void* forces
    cdef void* gradients  # One for each part of the last phase, as are the next two.
    cdef void* pulls
    cdef ptrdiff_t* offsets
    cdef double* losses  # One for each part of the second.
    cdef double* gram

    def __init__(self, rows, pairs, double[:, ::1] state, hinge, ridge, rank, n_parts, share, poll):
        X, self.is_lower, self.own_gemm = rows
        cdef const Py_ssize_t[:, ::1] ends = pairs[0], links = pairs[2]
        cdef const Py_ssize_t[::1] starts = pairs[1]
        cdef const double[::1] weights = pairs[3]
        cdef Py_ssize_t m = weights.shape[0]
        if not (X.ndim == 2 and X.flags.c_contiguous and X.dtype in (np.float32, np.float64)):
            raise ValueError("The rows must be a contiguous table of floats.")
        if min(X.size, m, rank, *n_parts) < 1 or (self.is_lower and len(X) != X.shape[1]):
            raise ValueError("Expected rows, pairs, columns of the factor and parts, and a square triangle.")
        if not (
            (ends.shape[0], ends.shape[1], links.shape[0], links.shape[1]) == (m, 2, 2 * m, 2)
            and (state.shape[0], state.shape[1], starts.shape[0]) == (4, m, len(X) + 1)
        ):
            raise ValueError("The pairs, their links and their state do not match.")
        self.pairs = Pairs(
            m, <const ptrdiff_t*>&ends[0, 0], <const ptrdiff_t*>&starts[0], <const ptrdiff_t*>&links[0, 0],
            &weights[0], &state[0, 0], &state[1, 0], &state[2, 0], &state[3, 0], hinge[0], hinge[1],
        )
        self.n_rows, self.width, self.rank, self.size = len(X), X.shape[1], rank, X.shape[1] * rank
        self.stride, self.longest = (rank + LANES - 1) // LANES * LANES, np.diff(starts).max() + 3
        self.single, self.ridge, self.n_parts = X.dtype == np.float32, ridge, n_parts
        self.share, self.poll, self.is_shared = share, poll, share is not None
        self.arrays, self.X = [X, pairs, state], <const void*><size_t>X.ctypes.data
        self.factor = self.zeros(self.size, X.dtype)
        self.embedded = self.zeros(self.n_rows * self.stride, X.dtype)
        self.forces = self.zeros(self.n_rows * self.stride, X.dtype)
        self.gradients = self.zeros(n_parts[PULL] * self.size, X.dtype)
        self.pulls = self.zeros(n_parts[PULL] * self.longest, X.dtype)
        self.offsets = <ptrdiff_t*>self.zeros(n_parts[PULL] * self.longest, np.intp)
        self.losses = <double*>self.zeros(n_parts[MEASURE], np.float64)
        self.gram = <double*>self.zeros(rank * rank, np.float64)

    cdef void* zeros(self, Py_ssize_t size, dtype) except NULL:
        cdef unsigned char[::1] memory = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
        self.arrays.append(memory)
        return aligned(<float*>&memory[0])

    def work(self, int phase, Py_ssize_t part):
        """One part of one phase."""
        if not (EMBED <= phase <= PULL and 0 <= part < self.n_parts[phase]):
            raise ValueError("There is no such part.")
        with nogil:
            self.run(phase, part)

    cdef void run(self, int phase, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t first = self.boundary(phase, part), stop = self.boundary(phase, part + 1)
        if self.single:
            run_part(self, <const float*>self.X, phase, part, first, stop)
        else:
            run_part(self, <const double*>self.X, phase, part, first, stop)

    cdef Py_ssize_t boundary(self, int phase, Py_ssize_t part) noexcept nogil:
        if phase != MEASURE and self.is_lower:  # Equal areas of the triangle.
            return <Py_ssize_t>(self.n_rows * sqrt(<double>part / self.n_parts[phase]))
        return (self.pairs.count if phase == MEASURE else self.n_rows) * part // self.n_parts[phase]

    cdef int sweep(self) except -1 nogil:
        cdef int phase
        cdef Py_ssize_t part
        cdef double products = <double>self.n_rows * self.size + <double>LANES * self.pairs.count * self.rank
        for phase in range(3):
            if self.is_shared and self.n_parts[phase] > 1:
                with gil:
                    self.share(partial(self.work, phase), range(self.n_parts[phase]))
                continue
            for part in range(self.n_parts[phase]):
                self.run(phase, part)
                self.unpolled += products / self.n_parts[phase]
                if self.unpolled > PRODUCTS_A_POLL:
                    self.unpolled = 0
                    with gil:
                        PyErr_CheckSignals()
                        self.poll()
        return 0

    cdef int evaluate(self, bint single, const void* point, void* gradient, double* value) except -1 nogil:
        if single:
            return evaluate(self, <const float*>point, <float*>gradient, value)
        return evaluate(self, <const double*>point, <double*>gradient, value)


cdef int evaluate(
    PairObjective self, const floating* point, floating* gradient, double* value
) except -1 nogil:
    cdef Py_ssize_t i, part, size = self.size, rank = self.rank
    cdef floating* gram = <floating*>self.gram
    cdef double squares = 0
    if self.single:
        for i in range(size):
            (<float*>self.factor)[i] = <float>point[i]
    else:
        for i in range(size):
            (<double*>self.factor)[i] = point[i]
    self.sweep()
    value[0] = 0
    for part in range(self.n_parts[MEASURE]):
        value[0] += self.losses[part]
    memset(gradient, 0, size * sizeof(floating))
    for part in range(self.n_parts[PULL]):
        if self.single:
            for i in range(size):
                gradient[i] += (<float*>self.gradients)[part * size + i]
        else:
            for i in range(size):
                gradient[i] += <floating>(<double*>self.gradients)[part * size + i]
    if self.ridge:
        tile_gemm(
            self.own_gemm, True, False, rank, rank, self.width, <floating>1, point, rank, point, rank,
            0, gram, rank,
        )
        for i in range(rank * rank):
            squares += <double>gram[i] * gram[i]
        value[0] += self.ridge / 2 * squares
        tile_gemm(
            self.own_gemm, False, False, self.width, rank, rank, <floating>(2 * self.ridge), point, rank,
            gram, rank, 1, gradient, rank,
        )
    return 0


cdef void run_part(
    PairObjective self, const floating* X, int phase, Py_ssize_t part, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef floating* embedded = <floating*>self.embedded
    if phase == EMBED:
        embed(self, X, first, stop)
    elif phase == MEASURE:
        self.losses[part] = measure(&self.pairs, embedded, self.stride, first, stop)
    else:
        find_forces(self, embedded, part, first, stop)
        carry_back(self, X, <floating*>self.gradients + part * self.size, first, stop)


cdef void embed(PairObjective self, const floating* X, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t height
    while first < stop:
        height = min(STAIR, stop - first) if self.is_lower else stop - first
        tile_gemm(
            self.own_gemm and (self.is_lower or self.width <= SHALLOW), False, False,
            height, self.rank, first + height if self.is_lower else self.width,
            <floating>1, X + first * self.width, self.width, <const floating*>self.factor, self.rank,
            <floating>0, <floating*>self.embedded + first * self.stride, self.stride,
        )
        first += height


cdef double measure(
    Pairs* pairs, const floating* rows, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef double sums[4]
    if floating is double:
        pair_distances_double(rows, stride, pairs.ends + 2 * first, stop - first, pairs.distances + first)
    else:
        pair_distances_float(rows, stride, pairs.ends + 2 * first, stop - first, pairs.distances + first)
    hinge_slopes(
        pairs.distances + first, pairs.signed_weights + first, pairs.anchors + first, stop - first,
        pairs.margin, pairs.smoothing, pairs.slopes + first, pairs.strengths + first, sums,
    )
    return sums[1]


cdef void find_forces(
    PairObjective self, const floating* rows, Py_ssize_t part, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef ptrdiff_t* offsets = self.offsets + part * self.longest
    cdef floating* pulls = <floating*>self.pulls + part * self.longest
    cdef floating* out = <floating*>self.forces + first * self.stride
    cdef Pairs* p = &self.pairs
    cdef Py_ssize_t n = stop - first
    if floating is double:
        pair_forces_double(rows, self.stride, p.starts, p.links, p.strengths, first, n, offsets, pulls, out)
    else:
        pair_forces_float(rows, self.stride, p.starts, p.links, p.strengths, first, n, offsets, pulls, out)


cdef void carry_back(
    PairObjective self, const floating* X, floating* gradient, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """gradient = 2 Xᵀ forces, over these rows. A triangle's columns past `stop` stay zero."""
    cdef Py_ssize_t left = 0, count, top, width = stop if self.is_lower else self.width
    while left < width and first < stop:
        count, top = (min(STAIR, width - left), max(first, left)) if self.is_lower else (width, first)
        tile_gemm(
            self.own_gemm and self.is_lower, True, False, count, self.rank, stop - top,
            <floating>2, X + top * self.width + left, self.width,
            <const floating*>self.forces + top * self.stride, self.stride,
            <floating>0, gradient + left * self.rank, self.rank,
        )
        left += count
