"""The softmax loss of matches against all candidates, for unit rows, a strip of queries at a time.

One gemm gives a tile's cosines, a vector loop exponentiates them, and a second gemm applies them to the
candidates. Once a strip's sums are known, a third applies its tiles to the queries. No cosine exceeds 1,
so the exponentials need no running maximum.
"""
from libc.math cimport exp, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport saxpy, sdot, sscal

from blas cimport blas_int, gemm
from tiles cimport CACHE_LINE, aligned, as_panels

import numpy as np


cdef extern from "softmax.h" nogil:
    void exponentiate(float*, const int32_t*, Py_ssize_t, const int32_t*, Py_ssize_t, float, float*)

# Query i's list is rows[starts[i]:starts[i + 1]].
cdef struct Lists:
    const int64_t* starts
    const int64_t* rows

cdef struct Pass:
    const float* rows
    const int32_t* groups
    const int64_t* queries
    float* gradient
    Lists matches, non_matches
    Py_ssize_t n_candidates, d, panel, depth
    double sharpness, floor


cdef inline double closeness(const Pass* p, int64_t a, int64_t b) noexcept nogil:
    cdef blas_int d = p.d, one = 1
    return exp(p.sharpness * (sdot(&d, <float*>p.rows + a * p.d, &one, <float*>p.rows + b * p.d, &one) - 1))


cdef inline void add_row(const Pass* p, float weight, const float* row, int64_t to) noexcept nogil:
    cdef blas_int d = p.d, one = 1
    saxpy(&d, &weight, <float*>row, &one, p.gradient + to * p.d, &one)


cdef inline void add_pair(const Pass* p, float weight, int64_t a, int64_t b) noexcept nogil:
    add_row(p, weight, p.rows + a * p.d, b)
    add_row(p, weight, p.rows + b * p.d, a)


cdef float listed_terms(const Pass* p, Py_ssize_t i, double negatives, double* loss) noexcept nogil:
    """Add query i's losses and its listed rows' gradients. Returns the weight of its other exponentials."""
    cdef int64_t query = p.queries[i], k
    cdef double own, chance, trust, weight = 0
    for k in range(p.non_matches.starts[i], p.non_matches.starts[i + 1]):
        negatives += closeness(p, query, p.non_matches.rows[k])
    if negatives == 0:
        return 0
    for k in range(p.matches.starts[i], p.matches.starts[i + 1]):
        own = closeness(p, query, p.matches.rows[k])
        chance = own / (own + negatives)
        loss[0] -= log((chance + p.floor) / (1 + p.floor))
        trust = p.sharpness * chance / (chance + p.floor)
        weight += trust / (own + negatives)
        add_pair(p, trust * (chance - 1), query, p.matches.rows[k])
    for k in range(p.non_matches.starts[i], p.non_matches.starts[i + 1]):
        own = closeness(p, query, p.non_matches.rows[k])
        add_pair(p, weight * own, query, p.non_matches.rows[k])
    return weight


cdef double strip(
    const Pass* p, Py_ssize_t top, Py_ssize_t height, float* scratch, double* sums, int32_t* groups
) noexcept nogil:
    cdef blas_int d = p.d, one = 1
    cdef Py_ssize_t i, first = 0, left, depth, width, padded = (height + 15) // 16 * 16
    cdef float* queries = scratch
    cdef float* panels = queries + padded * d
    cdef float* pulled = panels + padded * d
    cdef float* partial = pulled + padded * d
    cdef float* tile = partial + padded
    cdef const float* candidates
    cdef float weight
    cdef double loss = 0
    for i in range(height):
        memcpy(queries + i * d, p.rows + p.queries[top + i] * d, d * sizeof(float))
        groups[i], sums[i] = p.groups[p.queries[top + i]], 0
    as_panels(<const float*>queries, height, p.d, p.panel, panels)
    memset(pulled, 0, height * d * sizeof(float))
    while first < p.n_candidates:
        depth, candidates, left = min(p.depth, p.n_candidates - first), p.rows + first * d, 0
        memset(partial, 0, height * sizeof(float))
        while left < height:
            width = min(p.panel, height - left)
            gemm[float](
                False, False, depth, width, d, 1, candidates, d, panels + left * d, width, 0, tile, width
            )
            exponentiate(tile, p.groups + first, depth, groups + left, width, p.sharpness, partial + left)
            gemm[float](True, False, width, d, depth, 1, tile, width, candidates, d, 1, pulled + left * d, d)
            tile += depth * width
            left += width
        for i in range(height):
            sums[i] += partial[i]
        first += depth
    for i in range(height):
        weight = listed_terms(p, top + i, sums[i], &loss)
        add_row(p, weight, pulled + i * d, p.queries[top + i])
        sscal(&d, &weight, queries + i * d, &one)
    first, tile = 0, partial + padded
    while first < p.n_candidates:
        depth, left = min(p.depth, p.n_candidates - first), 0
        while left < height:
            width = min(p.panel, height - left)
            gemm[float](
                False, False, depth, d, width, 1, tile, width, queries + left * d, d,
                1, p.gradient + first * d, d,
            )
            tile += depth * width
            left += width
        first += depth
    return loss


cdef Lists lists(const int64_t[::1] starts, const int64_t[::1] rows, Py_ssize_t n_queries) except *:
    if starts.shape[0] != n_queries + 1 or starts[n_queries] > rows.shape[0]:
        raise ValueError("Expected one list for each query.")
    cdef Lists result = Lists(&starts[0], NULL)
    if rows.shape[0]:
        result.rows = &rows[0]
    return result


def scratch_size(height, n_candidates, d):
    """The float32 values that `softmax_block` needs for strips of this height."""
    return CACHE_LINE + (height + 15) * (n_candidates + 3 * d + 1)


def softmax_block(
    const float[:, ::1] rows, const int32_t[::1] groups, Py_ssize_t n_candidates, const int64_t[::1] queries,
    tuple matches, tuple non_matches, tuple shape, tuple tile, float[::1] scratch, float[:, ::1] gradient,
):
    """The summed loss of the queries' matches. Its gradient in the unit `rows` is added to `gradient`.

    A query's negatives are the first `n_candidates` rows outside its group, and besides them its listed
    non-matches. A match costs −log((chance + floor) / (1 + floor)), where chance is its softmax share beside
    the negatives. Both lists are (starts, rows), and `shape` is (sharpness, floor). `tile` is the queries in
    a strip, then the queries and the candidates in one product.
    """
    cdef Py_ssize_t n = rows.shape[0], d = rows.shape[1], m = queries.shape[0], height, top = 0
    cdef Pass p
    p.sharpness, p.floor = shape
    height, p.panel, p.depth = tile
    if min(m, d, height, p.panel, p.depth) < 1 or not 0 < n_candidates <= n:
        raise ValueError("Expected queries, candidates and a tile of positive sizes.")
    if groups.shape[0] != n or gradient.shape[0] != n or gradient.shape[1] != d:
        raise ValueError("Expected a group and a gradient for each row.")
    if not 0 < p.sharpness <= 32:
        raise ValueError("The sharpness must be at most 32, or float32 would underflow.")
    height = min(height, m)
    if scratch.shape[0] < scratch_size(height, n_candidates, d):
        raise ValueError("The scratch space is too small.")
    p.matches, p.non_matches = lists(matches[0], matches[1], m), lists(non_matches[0], non_matches[1], m)
    p.rows, p.groups, p.queries, p.gradient = &rows[0, 0], &groups[0], &queries[0], &gradient[0, 0]
    p.n_candidates, p.d = n_candidates, d
    cdef double[::1] sums = np.empty(height)
    cdef int32_t[::1] strip_groups = np.empty(height, np.int32)
    cdef double loss = 0
    with nogil:
        while top < m:
            loss += strip(&p, top, min(height, m - top), aligned(&scratch[0]), &sums[0], &strip_groups[0])
            top += height
    return loss
