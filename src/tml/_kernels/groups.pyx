"""Sums of rows by class or domain."""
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
