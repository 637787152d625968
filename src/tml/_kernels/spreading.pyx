"""Label spreading over a sparse graph, for a dense table of class scores."""
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

import numpy as np


cdef extern from "spreading.h" nogil:
    void walk_rows(
        const int64_t*, const int64_t*, const double*, const double*, const double*, Py_ssize_t, Py_ssize_t,
        double*,
    )

cdef enum:
    LANES = 8  # The classes are padded to a multiple of this.
    PRODUCTS_A_POLL = 1 << 26


def spread(
    const int64_t[::1] starts, const int64_t[::1] neighbors, const double[::1] weights,
    const double[:, :] seeds, const double[::1] trust, Py_ssize_t n_steps,
):
    """F after so many steps of F ← trust · (weighted mean of the neighbours' F) + (1 − trust) · seeds.

    It starts from the seeds. The graph is given by its CSR arrays. A row with no edge keeps its seed.
    """
    cdef Py_ssize_t n = seeds.shape[0], n_classes = seeds.shape[1], m = weights.shape[0], i, c, edge, step
    cdef Py_ssize_t width = (n_classes + LANES - 1) // LANES * LANES, count = 0
    if not (starts.shape[0] == n + 1 and trust.shape[0] == n and neighbors.shape[0] == m == starts[n]):
        raise ValueError("The graph and the trust must have one row for each row of the seeds.")
    if m == 0 or width == 0:
        return np.array(seeds)
    tables = np.zeros((3, n, width))
    cdef double[:, :, ::1] table = tables  # The scores of even steps, those of odd steps, and the anchors.
    cdef int64_t[::1] kept_starts = np.zeros(n + 1, np.int64), kept = np.empty(m, np.int64)
    cdef double[::1] walk = np.empty(m)
    cdef double total, share, unpolled = 0
    with nogil:
        for i in range(n):
            total = 0
            for edge in range(starts[i], starts[i + 1]):
                total += weights[edge]
            share = trust[i] if total > 0 else 0
            for edge in range(starts[i], starts[i + 1] if share else 0):
                kept[count], walk[count] = neighbors[edge], weights[edge] / total * share
                count += 1
            kept_starts[i + 1] = count
            for c in range(n_classes):
                table[0, i, c], table[2, i, c] = seeds[i, c], (1 - share) * seeds[i, c]
        for step in range(n_steps):
            walk_rows(
                &kept_starts[0], &kept[0], &walk[0], &table[step % 2, 0, 0], &table[2, 0, 0], n, width,
                &table[1 - step % 2, 0, 0],
            )
            unpolled += <double>(count + n) * width
            if unpolled > PRODUCTS_A_POLL:
                unpolled = 0
                with gil:
                    PyErr_CheckSignals()
    return tables[max(n_steps, 0) % 2, :, :n_classes]
