"""How much each candidate would add to the cover of some rows, a tile at a time."""
from blas cimport gemm

import numpy as np


cdef extern from "coverage.h" nogil:
    void add_gain(const float*, const float*, float, float, const float*, Py_ssize_t, double*)

cdef enum:
    HEIGHT = 256
    WIDTH = 512


def coverage_gains(
    const float[:, ::1] candidates not None, const float[:, ::1] rows not None,
    const float[::1] row_norms not None, const float[::1] covered not None, float sharpness,
):
    """For each candidate, Σ max(0, exp(−sharpness · squared distance) − covered) over the rows.

    The points should be centred, and the norms are squared.
    """
    cdef Py_ssize_t m = candidates.shape[0], n = rows.shape[0], d = rows.shape[1]
    cdef Py_ssize_t top = 0, left, height, width, i
    if not (candidates.shape[1] == d > 0):
        raise ValueError("Candidates and rows must have the same, positive number of columns.")
    if not (row_norms.shape[0] == covered.shape[0] == n):
        raise ValueError("Expected one norm and one cover for each row.")
    gains = np.zeros(m)
    cdef double[::1] totals = gains
    cdef const float[::1] norms = np.einsum("ij,ij->i", candidates, candidates)
    cdef float[:, ::1] tile = np.empty((min(m, HEIGHT), WIDTH), np.float32)
    with nogil:
        while top < m:
            height, left = min(HEIGHT, m - top), 0
            while left < n:
                width = min(WIDTH, n - left)
                gemm(
                    False, True, height, width, d, <float>-2, &candidates[top, 0], d, &rows[left, 0], d,
                    <float>0, &tile[0, 0], WIDTH,
                )
                for i in range(height):
                    add_gain(
                        &tile[i, 0], &row_norms[left], norms[top + i], sharpness, &covered[left], width,
                        &totals[top + i],
                    )
                left += width
            top += height
    return gains
