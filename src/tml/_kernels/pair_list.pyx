"""The hinge loss and its gradient over a list of index pairs. Callers check the indices."""
from cython cimport floating
from libc.stddef cimport ptrdiff_t


cdef extern from "pair_list.h" nogil:
    void pair_distances_double(const double*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, double*)
    void pair_distances_float(const float*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, double*)
    void pair_forces_double(const double*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, const double*, double*)
    void pair_forces_float(const float*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, const double*, float*)
    void hinge_slopes(
        const double*, const double*, const double*, ptrdiff_t, double, double, double*, double*, double*
    )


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


def add_forces(
    const floating[:, ::1] rows, const Py_ssize_t[:, ::1] pairs, const double[::1] strengths,
    floating[:, ::1] out,
):
    """Add L rows to `out`, where L is the Laplacian of the pairs weighted by `strengths`."""
    cdef Py_ssize_t count = pairs.shape[0], width = rows.shape[1]
    if pairs.shape[1] != 2 or strengths.shape[0] != count:
        raise ValueError("Expected (m, 2) pairs and m strengths.")
    if out.shape[0] != rows.shape[0] or out.shape[1] != width:
        raise ValueError("Expected an output of the shape of the rows.")
    if count == 0 or width == 0:
        return
    cdef const ptrdiff_t* indices = <const ptrdiff_t*>&pairs[0, 0]
    with nogil:
        if floating is double:
            pair_forces_double(&rows[0, 0], width, indices, count, &strengths[0], &out[0, 0])
        else:
            pair_forces_float(&rows[0, 0], width, indices, count, &strengths[0], &out[0, 0])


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
