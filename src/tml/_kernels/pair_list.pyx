"""The hinge loss and its gradient over a list of index pairs. Callers check the indices."""
from cython cimport floating
from libc.stddef cimport ptrdiff_t

from pair_loops cimport (
    hinge_slopes, pair_distances_double, pair_distances_float, pair_forces_double, pair_forces_float,
)

import numpy as np


def squared_distances(const floating[:, ::1] rows, const Py_ssize_t[:, ::1] pairs, double[::1] out):
    """Write the squared Euclidean distance within each pair to `out`."""
    cdef Py_ssize_t count = pairs.shape[0], width = rows.shape[1]
    if pairs.shape[1] != 2 or out.shape[0] != count:
        raise ValueError("Expected (m, 2) pairs and m outputs.")
    if count == 0 or width == 0:
        out[:] = 0
        return
    with nogil:
        if floating is double:
            pair_distances_double(&rows[0, 0], width, <const ptrdiff_t*>&pairs[0, 0], count, &out[0])
        else:
            pair_distances_float(&rows[0, 0], width, <const ptrdiff_t*>&pairs[0, 0], count, &out[0])


def links_by_row(const Py_ssize_t[:, ::1] pairs, Py_ssize_t n_rows):
    """`starts` and `links`: row i has the (partner, pair) of links[starts[i]:starts[i + 1]]."""
    cdef Py_ssize_t pair, side, row, count = pairs.shape[0]
    if pairs.shape[1] != 2:
        raise ValueError("Expected (m, 2) pairs.")
    starts, links = np.zeros(n_rows + 1, np.intp), np.empty((2 * count, 2), np.intp)
    cdef Py_ssize_t[::1] first = starts, place = starts.copy()
    cdef Py_ssize_t[:, ::1] link = links
    with nogil:
        for pair in range(count):
            for side in range(2):
                row = pairs[pair, side]
                if not 0 <= row < n_rows:
                    raise ValueError("A pair names a row that is not there.")
                first[row + 1] += 1
        for row in range(n_rows):
            place[row] = first[row]
            first[row + 1] += first[row]
        for pair in range(count):
            for side in range(2):
                row = pairs[pair, side]
                link[place[row], 0], link[place[row], 1] = pairs[pair, 1 - side], pair
                place[row] += 1
    return starts, links


def forces(
    const floating[:, ::1] rows, const Py_ssize_t[::1] starts, const Py_ssize_t[:, ::1] links,
    const double[::1] strengths, Py_ssize_t first, Py_ssize_t stop,
):
    """(L rows)[first:stop], where L is the Laplacian of the linked pairs, weighted by `strengths`.

    Each row gathers from its partners, so that threads can share the rows out.
    """
    cdef Py_ssize_t row, most = 0, width = rows.shape[1]
    if starts.shape[0] != rows.shape[0] + 1 or not 0 <= first <= stop <= rows.shape[0]:
        raise ValueError("Expected the links of these rows, and a range of them.")
    if links.shape[1] != 2 or not links.shape[0] == 2 * strengths.shape[0] == starts[rows.shape[0]]:
        raise ValueError("Expected two links for each strength.")
    dtype = np.float64 if floating is double else np.float32
    if first == stop or width == 0 or links.shape[0] == 0:
        return np.zeros((stop - first, width), dtype)
    for row in range(first, stop):
        most = max(most, starts[row + 1] - starts[row])
    result = np.empty((stop - first, width), dtype)
    cdef floating[:, ::1] out = result
    cdef floating[::1] pulls = np.empty(most + 3, dtype)
    cdef Py_ssize_t[::1] offsets = np.empty(most + 3, np.intp)
    with nogil:
        if floating is double:
            pair_forces_double(
                &rows[0, 0], width, <const ptrdiff_t*>&starts[0], <const ptrdiff_t*>&links[0, 0],
                &strengths[0], first, stop - first, <ptrdiff_t*>&offsets[0], &pulls[0], &out[0, 0],
            )
        else:
            pair_forces_float(
                &rows[0, 0], width, <const ptrdiff_t*>&starts[0], <const ptrdiff_t*>&links[0, 0],
                &strengths[0], first, stop - first, <ptrdiff_t*>&offsets[0], &pulls[0], &out[0, 0],
            )
    return result


def hinge(
    const double[::1] distances, const double[::1] signed_weights, const double[::1] anchors,
    double margin, double smoothing, double[::1] slopes, double[::1] strengths,
):
    """Write each slope a = clip(anchor + violation / smoothing, 0, 1), and its strength w y a.

    Returns the hinge loss, its smoothed value, Σ w a (margin − y), and the weight of slopes inside (0, 1).
    """
    cdef Py_ssize_t count = distances.shape[0]
    cdef double sums[4]
    if not count == signed_weights.shape[0] == anchors.shape[0] == slopes.shape[0] == strengths.shape[0]:
        raise ValueError("Expected arrays of one length.")
    if count == 0:
        return 0.0, 0.0, 0.0, 0.0
    with nogil:
        hinge_slopes(
            &distances[0], &signed_weights[0], &anchors[0], count, margin, smoothing,
            &slopes[0], &strengths[0], sums,
        )
    return sums[0], sums[1], sums[2], sums[3]
