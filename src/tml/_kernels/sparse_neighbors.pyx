"""Exact nearest neighbours among sparse rows.

A query's products with all references come from the references' columns, as from an inverted index. They
bound each distance from below, and pairs that could enter the list are measured again, entry by entry.
"""
from cython cimport auto_pickle
from libc.float cimport DBL_EPSILON
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from heaps cimport enter

import numpy as np


cdef extern from "neighbors.h" nogil:
    void sparse_squared_distance(
        const int64_t*, const double*, Py_ssize_t, const int64_t*, const double*, Py_ssize_t, Py_ssize_t,
        double*,
    )

cdef double UNDERFLOW = 1e-300


@auto_pickle(False)
cdef class SparseRows:
    """A checked CSR matrix, and a lower bound on each row's squared length."""
    cdef const int64_t[::1] starts, columns
    cdef const double[::1] values, norms
    cdef Py_ssize_t height, width

    def __init__(self, matrix):
        rows = matrix.tocsr().astype(np.float64)
        rows.check_format()
        rows.sum_duplicates()
        self.height, self.width = rows.shape
        self.starts = rows.indptr.astype(np.int64)
        # The spare entry gives a last, empty row an address.
        self.columns = np.concatenate([rows.indices, [0]], dtype=np.int64)
        self.values = np.append(rows.data, 0.0)
        squares = type(rows)((rows.data * rows.data, rows.indices, rows.indptr), rows.shape)
        self.norms = squares @ np.ones(self.width) * (1 - (2 * self.width + 16) * DBL_EPSILON)


cdef inline void add_row(SparseRows rows, Py_ssize_t row, double factor, double* total) noexcept nogil:
    cdef const int64_t* columns = &rows.columns[0]
    cdef const double* values = &rows.values[0]
    cdef Py_ssize_t entry
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        total[columns[entry]] += factor * values[entry]


def search(
    SparseRows queries not None, Py_ssize_t first, SparseRows references not None,
    SparseRows transposed not None, bint exclude_self,
    double[:, :, ::1] distances, int64_t[:, :, ::1] indices,
):
    """Offer all references to the heaps of the queries from `first` on, as in `neighbors.search`."""
    cdef Py_ssize_t m = distances.shape[0], n = references.height, k = distances.shape[2]
    cdef Py_ssize_t i, j, entry, other, start, stop
    cdef double reach, norm, distance
    if not (queries.width == references.width == transposed.height and transposed.width == n):
        raise ValueError("Queries and references must have the same number of columns.")
    if not (np.shape(distances) == np.shape(indices) == (m, 1, k) and 0 <= first <= queries.height - m):
        raise ValueError("The lists do not match the rows.")
    if n == 0 or k == 0:
        return
    cdef double[::1] bounds = np.empty(n)
    with nogil:
        for i in range(m):
            start, stop = queries.starts[first + i], queries.starts[first + i + 1]
            memcpy(&bounds[0], &references.norms[0], n * sizeof(double))
            for entry in range(start, stop):
                add_row(transposed, queries.columns[entry], -2 * queries.values[entry], &bounds[0])
            norm, reach = queries.norms[first + i], distances[i, 0, 0] + UNDERFLOW
            for j in range(n):
                if bounds[j] + norm > reach or (exclude_self and j == first + i):
                    continue
                other = references.starts[j]
                sparse_squared_distance(
                    &queries.columns[start], &queries.values[start], stop - start,
                    &references.columns[other], &references.values[other], references.starts[j + 1] - other,
                    queries.width, &distance,
                )
                enter(&distances[i, 0, 0], &indices[i, 0, 0], k, distance, j)
                reach = distances[i, 0, 0] + UNDERFLOW
