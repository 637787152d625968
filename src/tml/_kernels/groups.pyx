"""Groups of rows: their sums, and the groups that chains of pairs join."""
from libc.stdint cimport int64_t

import numpy as np


def group_sums(const double[:, ::1] rows, const int64_t[::1] groups, Py_ssize_t n_groups):
    """The number and the sum of the rows in each group. Rows of a negative group are skipped."""
    cdef Py_ssize_t width = rows.shape[1], i, column
    cdef const double* row
    cdef double* total
    if groups.shape[0] != rows.shape[0]:
        raise ValueError("Expected one group for each row.")
    for i in range(groups.shape[0]):
        if groups[i] >= n_groups:
            raise ValueError(f"Group {groups[i]} is out of range for {n_groups} groups.")
    counts, sums = np.zeros(n_groups), np.zeros((n_groups, width))
    cdef double[::1] count_view = counts
    cdef double[:, ::1] sum_view = sums
    with nogil:
        for i in range(rows.shape[0]):
            if groups[i] < 0:
                continue
            count_view[groups[i]] += 1
            if width:
                row, total = &rows[i, 0], &sum_view[groups[i], 0]
                for column in range(width):
                    total[column] += row[column]
    return counts, sums


cdef inline int64_t root(int64_t[::1] parents, int64_t row) noexcept nogil:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


def chain_groups(const int64_t[:, :] pairs, Py_ssize_t n_rows):
    """For each row, the lowest row that a chain of the (n, 2) `pairs` joins it to."""
    cdef Py_ssize_t i
    cdef int64_t first, second
    if pairs.shape[1] != 2:
        raise ValueError("Expected two rows in each pair.")
    groups = np.arange(n_rows, dtype=np.int64)
    cdef int64_t[::1] parents = groups
    for i in range(pairs.shape[0]):
        if not (0 <= pairs[i, 0] < n_rows and 0 <= pairs[i, 1] < n_rows):
            raise ValueError(f"Pair {i} is out of range for {n_rows} rows.")
        first, second = root(parents, pairs[i, 0]), root(parents, pairs[i, 1])
        parents[max(first, second)] = min(first, second)
    for i in range(n_rows):
        parents[i] = parents[parents[i]]
    return groups
