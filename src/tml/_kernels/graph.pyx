"""The local-scaling graph of neighbour lists: its weights, made symmetric, as CSR arrays."""
from libc.math cimport exp, sqrt
from libc.stdint cimport int64_t

import numpy as np


cdef struct Rows:
    # Row j has the entries from starts[j] to ends[j], and room up to starts[j + 1].
    int64_t* starts
    int64_t* ends
    int64_t* columns
    double* weights


cdef inline void append(Rows* rows, int64_t row, int64_t column, double weight) noexcept nogil:
    """Columns arrive in rising order, so an edge that is listed from both ends arrives twice in a row."""
    cdef int64_t end = rows.ends[row]
    if end > rows.starts[row] and rows.columns[end - 1] == column:
        rows.weights[end - 1] = max(rows.weights[end - 1], weight)
    elif weight > 0:
        rows.columns[end], rows.weights[end], rows.ends[row] = column, weight, end + 1


cdef void fill_radii(const double[:, :] squared, double* radii) noexcept nogil:
    cdef Py_ssize_t n = squared.shape[0], i
    cdef double least = 0
    for i in range(n):
        radii[i] = sqrt(squared[i, squared.shape[1] - 1])
        if radii[i] > 0 and (least == 0 or radii[i] < least):
            least = radii[i]
    for i in range(n):
        if radii[i] == 0:
            radii[i] = least if least > 0 else 1


cdef Rows rows_of(int64_t[::1] starts, int64_t[::1] ends, int64_t[::1] columns, double[::1] weights):
    return Rows(&starts[0], &ends[0], &columns[0], &weights[0])


def symmetric_graph(const double[:, :] squared, const int64_t[:, :] neighbors, double sharpness):
    """The weights, columns and row starts of W, given each row's rising squared distances and neighbours.

    Columns rise within a row, and a weight that underflows is left out.
    """
    cdef Py_ssize_t n = neighbors.shape[0], k = neighbors.shape[1], i, c, entry, size = 0
    cdef int64_t j
    if squared.shape[0] != n or squared.shape[1] != k or n == 0 or k == 0:
        raise ValueError("Expected at least one neighbour of each row, and one distance for each.")
    cdef int64_t[::1] listed = np.zeros(n + 1, np.int64)
    for i in range(n):
        for c in range(k):
            if not 0 <= neighbors[i, c] < n:
                raise ValueError(f"Row {i} has a neighbour out of range for {n} rows.")
            listed[neighbors[i, c] + 1] += 1
    # First the rows that list each row, and then the whole graph, which has room for k more in each.
    back_starts = np.cumsum(listed)
    starts = back_starts + k * np.arange(n + 1, dtype=np.int64)
    back_arrays = back_starts, back_starts.copy(), np.empty(n * k, np.int64), np.empty(n * k)
    ends, columns, weights = starts.copy(), np.empty(2 * n * k, np.int64), np.empty(2 * n * k)
    cdef Rows back = rows_of(back_arrays[0], back_arrays[1], back_arrays[2], back_arrays[3])
    cdef Rows whole = rows_of(starts, ends, columns, weights)
    cdef double[::1] radii = np.empty(n)
    cdef double[:, ::1] own = np.empty((n, k))
    with nogil:
        fill_radii(squared, &radii[0])
        for i in range(n):
            for c in range(k):
                j = neighbors[i, c]
                own[i, c] = exp(-sharpness * (squared[i, c] / (radii[i] * radii[j])))
                append(&back, j, i, own[i, c])
        for i in range(n):
            for c in range(k):
                append(&whole, neighbors[i, c], i, own[i, c])
            for entry in range(back.starts[i], back.ends[i]):
                append(&whole, back.columns[entry], i, back.weights[entry])
        for i in range(n):
            j, whole.starts[i] = whole.starts[i], size
            for entry in range(j, whole.ends[i]):
                whole.columns[size], whole.weights[size] = whole.columns[entry], whole.weights[entry]
                size += 1
        whole.starts[n] = size
    return weights[:size], columns[:size], starts
