"""The likelihoods of held-out rows, by which ridges, blends and the classifier's rules are weighed."""
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t
from libc.string cimport memset

from blas cimport gemv

import numpy as np


cdef extern from "likelihood.h" nogil:
    enum: LANES "TML_LANES"
    void selection_bound(const float*, Py_ssize_t n, Py_ssize_t k, float* bound)
    void ranks_of(const float*, Py_ssize_t n, int32_t* counts)
    void right_shares(const float*, const float*, Py_ssize_t n, const float*, Py_ssize_t count, float* out)
    void exponentiate_columns(double*, Py_ssize_t height, Py_ssize_t width, double* largest, double* sums)


cdef void select(
    const float* line, Py_ssize_t n, Py_ssize_t k, float* values, int32_t* indices, Py_ssize_t* out
) noexcept nogil:
    """The columns of the k least values, rising, and by column among ties. The scratch is n and 2 n long."""
    cdef Py_ssize_t j, count = 0, place
    cdef int32_t* ranks = indices + n
    cdef int32_t taken[LANES]
    cdef float bound = 0
    selection_bound(line, n, k, &bound)
    for j in range(n):
        indices[count] = <int32_t>j
        count += line[j] < bound
    for j in range(count):
        values[j] = line[indices[j]]
    ranks_of(values, count, ranks)
    memset(taken, 0, sizeof(taken))
    for j in range(count):
        if ranks[j] < k:
            place = ranks[j] + taken[ranks[j]]
            taken[ranks[j]] += 1
            if place < k:
                out[place] = indices[j]
    # Values at the bound fill the rest. There may be very many of them, so they are not ranked.
    for j in range(n if count < k else 0):
        if line[j] == bound or (bound == INFINITY and line[j] != line[j]):
            out[count] = j
            count += 1
            if count == k:
                break


cdef check_count(const float[:, ::1] distances, Py_ssize_t k):
    if not 0 < k <= min(distances.shape[1], LANES) or distances.shape[1] >= 2**31:
        raise ValueError(f"Cannot take {k} of {distances.shape[1]} columns; the most is {LANES}.")


def nearest_columns(const float[:, ::1] distances, Py_ssize_t k):
    """The columns of each row's k least distances, rising."""
    check_count(distances, k)
    cdef Py_ssize_t n = distances.shape[1], i
    columns = np.empty((distances.shape[0], k), np.intp)
    cdef Py_ssize_t[:, ::1] out = columns
    cdef float[::1] values = np.empty(n, np.float32)
    cdef int32_t[::1] indices = np.empty(2 * n, np.int32)
    with nogil:
        for i in range(distances.shape[0]):
            select(&distances[i, 0], n, k, &values[0], &indices[0], &out[i, 0])
    return columns


def neighbor_losses(
    const float[:, ::1] distances, const unsigned char[:, ::1] same, Py_ssize_t k, const float[::1] sharpness,
    double floor,
):
    """For each sharpness s, −Σ log(floor + the share of a row's votes that are right).

    Its k nearest columns vote, each with exp(−s distance), and `same` marks those that are right.
    """
    check_count(distances, k)
    cdef Py_ssize_t n = distances.shape[1], count = sharpness.shape[0], i, j
    if same.shape[0] != distances.shape[0] or same.shape[1] != n or count == 0:
        raise ValueError("Expected one mark for each distance, and a sharpness.")
    losses = np.zeros(count)
    cdef double[::1] total = losses
    cdef float[::1] values = np.empty(n, np.float32), shares = np.empty(count, np.float32)
    cdef int32_t[::1] indices = np.empty(2 * n, np.int32)
    cdef Py_ssize_t columns[LANES]
    cdef float marks[LANES]
    with nogil:
        for i in range(distances.shape[0]):
            select(&distances[i, 0], n, k, &values[0], &indices[0], columns)
            for j in range(k):
                values[j], marks[j] = distances[i, columns[j]], same[i, columns[j]]
            right_shares(&values[0], marks, k, &sharpness[0], count, &shares[0])
            for j in range(count):
                total[j] -= log(shares[j] + floor)
    return losses


cdef void multiply(
    bint to_table, const double[:, :, ::1] features, double alpha, const double* x, double beta, double* y
) noexcept nogil:
    """y = alpha Σ x[p] features[p] + beta y, or else the inner product of each with the table x."""
    cdef Py_ssize_t size = features.shape[1] * features.shape[2], count = features.shape[0]
    if to_table:
        gemv(True, size, count, alpha, &features[0, 0, 0], size, x, 1, beta, y, 1)
    else:
        gemv(False, count, size, alpha, &features[0, 0, 0], size, x, 1, beta, y, 1)


cdef check_features(const double[:, :, ::1] features, const double[::1] weights):
    if not 0 < features.shape[1] * features.shape[2] < 2**31 or not 0 < len(weights) == features.shape[0]:
        raise ValueError("Expected one weight for each table, and tables of 1 to 2³¹ entries.")


def blend_loss(
    const double[:, :, ::1] distances, const double[::1] weights, const double[:, ::1] same, double floor
):
    """−Σ log(floor + the share of a column's votes that are right), and its gradient in the weights.

    A vote is exp(−Σ weights[p] distances[p]), and `same` is 1 where it is right.
    """
    check_features(distances, weights)
    cdef Py_ssize_t height = distances.shape[1], width = distances.shape[2], i, j
    if same.shape[0] != height or same.shape[1] != width:
        raise ValueError("Expected one mark for each distance.")
    gradient = np.empty(len(weights))
    cdef double[::1] slopes = gradient, largest = np.empty(width), sums = np.empty(width)
    cdef double[::1] right = np.zeros(width)
    cdef double[:, ::1] votes = np.empty((height, width))
    cdef double value = 0
    with nogil:
        multiply(True, distances, -1, &weights[0], 0, &votes[0, 0])
        exponentiate_columns(&votes[0, 0], height, width, &largest[0], &sums[0])
        for i in range(height):
            for j in range(width):
                right[j] += votes[i, j] * same[i, j]
        for j in range(width):
            right[j] /= sums[j]
            value -= log(right[j] + floor)
            sums[j] = 1 / (sums[j] * (right[j] + floor))
        for i in range(height):
            for j in range(width):
                votes[i, j] *= (same[i, j] - right[j]) * sums[j]
        multiply(False, distances, 1, &votes[0, 0], 0, &slopes[0])
    return value, gradient


def log_partition(
    const double[:, :, ::1] features, const double[::1] weights, const double[::1] offsets,
    const double[::1] counts,
):
    """Σ counts[j] log Σ_i exp(offsets[i] + Σ weights[p] features[p, i, j]), and its gradient in weights."""
    check_features(features, weights)
    cdef Py_ssize_t height = features.shape[1], width = features.shape[2], i, j
    if offsets.shape[0] != height or counts.shape[0] != width:
        raise ValueError("Expected an offset for each row of a table, and a count for each column.")
    gradient = np.empty(len(weights))
    cdef double[::1] slopes = gradient, largest = np.empty(width), sums = np.empty(width)
    cdef double[:, ::1] table = np.empty((height, width))
    cdef double value = 0
    with nogil:
        for i in range(height):
            for j in range(width):
                table[i, j] = offsets[i]
        multiply(True, features, 1, &weights[0], 1, &table[0, 0])
        exponentiate_columns(&table[0, 0], height, width, &largest[0], &sums[0])
        for j in range(width):
            value += counts[j] * (largest[j] + log(sums[j]))
            sums[j] = counts[j] / sums[j]
        for i in range(height):
            for j in range(width):
                table[i, j] *= sums[j]
        multiply(False, features, 1, &table[0, 0], 0, &slopes[0])
    return value, gradient
