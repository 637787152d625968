"""Passes over a dense table that would each be several in NumPy."""
from libc.math cimport sqrt
from libc.stdint cimport int64_t

import numpy as np


def column_summary(const double[:, ::1] rows):
    """The least value, the greatest value and the standard deviation of each column."""
    cdef Py_ssize_t n = rows.shape[0], d = rows.shape[1], i, j
    if n == 0 or d == 0:
        raise ValueError("Expected at least one row and one column.")
    summary = np.zeros((4, d))
    summary[:2] = rows[0]
    cdef double[:, ::1] parts = summary
    cdef double* low = &parts[0, 0]
    cdef double* high = &parts[1, 0]
    cdef double* squares = &parts[2, 0]
    cdef double* mean = &parts[3, 0]
    cdef const double* row
    cdef double value
    with nogil:
        for i in range(n):
            row = &rows[i, 0]
            for j in range(d):
                value = row[j]
                low[j], high[j], mean[j] = min(low[j], value), max(high[j], value), mean[j] + value
        for j in range(d):
            mean[j] /= n
        for i in range(n):
            row = &rows[i, 0]
            for j in range(d):
                squares[j] += (row[j] - mean[j]) * (row[j] - mean[j])
        for j in range(d):
            squares[j] = sqrt(squares[j] / n)
    return tuple(summary[:3])


def count_votes(const int64_t[:, :] codes, const double[:, :] weights, Py_ssize_t n_classes):
    """Each class's total weight in each row. A negative code is no vote."""
    cdef Py_ssize_t i, j
    if codes.shape[0] != weights.shape[0] or codes.shape[1] != weights.shape[1]:
        raise ValueError("Expected a weight for each vote.")
    scores = np.zeros((codes.shape[0], n_classes))
    cdef double[:, ::1] totals = scores
    with nogil:
        for i in range(codes.shape[0]):
            for j in range(codes.shape[1]):
                if codes[i, j] >= n_classes:
                    raise ValueError("A vote is for a class that is not there.")
                if codes[i, j] >= 0:
                    totals[i, codes[i, j]] += weights[i, j]
    return scores
