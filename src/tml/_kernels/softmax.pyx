"""The softmax loss of queries against all candidates, for unit rows, a strip of queries at a time.

One gemm gives a tile's cosines, a vector loop exponentiates them, and a second gemm applies them to the
candidates. Once a strip's sums are known, a third applies its tiles to the queries. Each query's cosines are
measured from that of its best match, so the exponentials need no running maximum.
"""
from libc.math cimport exp, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport saxpy, sscal

from blas cimport blas_int, dot, gemm
from tiles cimport CACHE_LINE, aligned, as_panels

import numpy as np


cdef extern from "softmax.h" nogil:
    const float TML_LARGEST_EXPONENT
    void exponentiate(
        float*, const int32_t*, Py_ssize_t, const int32_t*, const float*, Py_ssize_t, float, float*
    )

cdef struct Pass:
    const float* rows
    const int32_t* ids
    # Query i lists the documents listed[starts[i]:starts[i + 1]]. A non-match has the share 0.
    const int64_t* starts
    const int64_t* listed
    const double* shares
    double* closeness  # The exponential of each listed document.
    float* gradient
    Py_ssize_t n_candidates, first_query, d, panel, depth
    double sharpness, floor
    bint moves_documents


cdef inline void add_row(const Pass* p, float weight, const float* row, int64_t to) noexcept nogil:
    cdef blas_int d = p.d, one = 1
    saxpy(&d, &weight, <float*>row, &one, p.gradient + to * p.d, &one)


cdef inline bint is_candidate(const Pass* p, int64_t query, int64_t document) noexcept nogil:
    return document < p.n_candidates and p.ids[document] != p.ids[query]


cdef float measure_list(const Pass* p, Py_ssize_t i) noexcept nogil:
    """Fill in the closeness of query i's listed documents. Returns the cosine of its best match."""
    cdef float* query = <float*>p.rows + (p.first_query + i) * p.d
    cdef double best = -1, exponent
    cdef int64_t k
    for k in range(p.starts[i], p.starts[i + 1]):
        p.closeness[k] = dot(p.d, query, p.rows + p.listed[k] * p.d)
        if p.shares[k] > 0:
            best = max(best, p.closeness[k])
    for k in range(p.starts[i], p.starts[i + 1]):
        exponent = p.sharpness * (p.closeness[k] - best)
        p.closeness[k] = exp(max(min(exponent, TML_LARGEST_EXPONENT), -TML_LARGEST_EXPONENT))
    return best


cdef float listed_terms(const Pass* p, Py_ssize_t i, double total, double* loss) noexcept nogil:
    """Add query i's loss and its listed documents' gradients. Returns the weight of its exponentials."""
    cdef int64_t query = p.first_query + i, k
    cdef double chance, share, pull, trust = 0
    for k in range(p.starts[i], p.starts[i + 1]):
        if not is_candidate(p, query, p.listed[k]):
            total += p.closeness[k]
    for k in range(p.starts[i], p.starts[i + 1]):
        chance, share = p.closeness[k] / total, p.shares[k]
        loss[0] -= share * log(chance + share * p.floor)
        trust += share * chance / (chance + share * p.floor)
    if trust < 1e-6:  # So faint a gradient would only fill the products with subnormal numbers.
        return 0
    for k in range(p.starts[i], p.starts[i + 1]):
        chance, share = p.closeness[k] / total, p.shares[k]
        pull = -share * chance / (chance + share * p.floor)
        if not is_candidate(p, query, p.listed[k]):
            pull += trust * chance
        add_row(p, p.sharpness * pull, p.rows + p.listed[k] * p.d, query)
        if p.moves_documents:
            add_row(p, p.sharpness * pull, p.rows + query * p.d, p.listed[k])
    return p.sharpness * trust / total


cdef double strip(
    const Pass* p, Py_ssize_t top, Py_ssize_t height, float* scratch, double* sums
) noexcept nogil:
    cdef blas_int d = p.d, one = 1
    cdef Py_ssize_t i, first = 0, left, depth, width, padded = (height + 15) // 16 * 16
    cdef const int32_t* ids = p.ids + p.first_query + top
    cdef float* queries = scratch
    cdef float* panels = queries + padded * d
    cdef float* pulled = panels + padded * d
    cdef float* shifts = pulled + padded * d
    cdef float* partial = shifts + padded
    cdef float* tile = partial + padded
    cdef const float* candidates
    cdef float weight
    cdef double loss = 0
    memcpy(queries, p.rows + (p.first_query + top) * d, height * d * sizeof(float))
    for i in range(height):
        shifts[i], sums[i] = measure_list(p, top + i), 0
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
            exponentiate(
                tile, p.ids + first, depth, ids + left, shifts + left, width, p.sharpness, partial + left
            )
            gemm[float](True, False, width, d, depth, 1, tile, width, candidates, d, 1, pulled + left * d, d)
            tile += depth * width
            left += width
        for i in range(height):
            sums[i] += partial[i]
        first += depth
    for i in range(height):
        weight = listed_terms(p, top + i, sums[i], &loss)
        add_row(p, weight, pulled + i * d, p.first_query + top + i)
        sscal(&d, &weight, queries + i * d, &one)
    first, tile = 0, partial + padded
    while p.moves_documents and first < p.n_candidates:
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


def scratch_size(height, n_candidates, d):
    """The float32 values that `softmax_block` needs for strips of this height."""
    return CACHE_LINE + (height + 15) * (n_candidates + 3 * d + 2)


def softmax_block(
    const float[:, ::1] rows, const int32_t[::1] ids, Py_ssize_t n_candidates, Py_ssize_t first_query,
    tuple lists, tuple shape, bint moves_documents, tuple tile, float[::1] scratch, float[:, ::1] gradient,
):
    """The summed loss of a run of queries. Its gradient in the unit `rows` is added to `gradient`.

    A query's softmax is over its listed documents, and those of the first `n_candidates` rows whose id is not
    its own. A listed document costs −share · log(chance + share · floor). `lists` is (starts, listed,
    shares), and `shape` is (sharpness, floor). `tile` is the queries in a strip, then the queries and the
    candidates in one product. Without `moves_documents`, only the queries get a gradient.
    """
    cdef const int64_t[::1] starts = lists[0], listed = lists[1]
    cdef const double[::1] shares = lists[2]
    cdef Py_ssize_t n = rows.shape[0], d = rows.shape[1], m = starts.shape[0] - 1, height, top = 0
    cdef Pass p
    p.sharpness, p.floor = shape
    height, p.panel, p.depth = tile
    if min(m, d, height, p.panel, p.depth) < 1 or not (0 < n_candidates <= n and 0 <= first_query <= n - m):
        raise ValueError("Expected queries, candidates and a tile of positive sizes.")
    if ids.shape[0] != n or gradient.shape[0] != n or gradient.shape[1] != d:
        raise ValueError("Expected an id and a gradient for each row.")
    if not 0 <= starts[0] < starts[m] <= listed.shape[0] == shares.shape[0]:
        raise ValueError("Expected one list for each query.")
    height = min(height, m)
    if scratch.shape[0] < scratch_size(height, n_candidates, d):
        raise ValueError("The scratch space is too small.")
    cdef double[::1] sums = np.empty(height), closeness = np.empty(listed.shape[0])
    cdef double loss = 0
    p.rows, p.ids, p.gradient = &rows[0, 0], &ids[0], &gradient[0, 0]
    p.starts, p.listed, p.shares, p.closeness = &starts[0], &listed[0], &shares[0], &closeness[0]
    p.n_candidates, p.first_query, p.d, p.moves_documents = n_candidates, first_query, d, moves_documents
    with nogil:
        while top < m:
            loss += strip(&p, top, min(height, m - top), aligned(&scratch[0]), &sums[0])
            top += height
    return loss
