"""Products with the Laplacian L = diag(W1) − W of a sparse graph. Callers check the indices."""
from cython cimport floating
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t


cdef extern from "laplacian.h" nogil:
    void laplacian_row_double(
        const double*, ptrdiff_t, ptrdiff_t, const int64_t*, const double*, ptrdiff_t, double*
    )
    void laplacian_row_float(
        const float*, ptrdiff_t, ptrdiff_t, const int64_t*, const double*, ptrdiff_t, double*
    )


def laplacian_rows(
    const int64_t[::1] starts, const int64_t[::1] neighbors, const double[::1] weights,
    const floating[:, ::1] X, Py_ssize_t first, double[:, ::1] out,
):
    """Write the rows of L X from `first` on, given the graph's CSR arrays.

    Summing differences keeps the result exact however far X lies from the origin.
    """
    cdef Py_ssize_t width = X.shape[1], i, row, start, count
    if starts.shape[0] != X.shape[0] + 1 or neighbors.shape[0] != weights.shape[0]:
        raise ValueError("The graph must have one row for each row of X.")
    if out.shape[1] != width or not 0 <= first <= X.shape[0] - out.shape[0]:
        raise ValueError("The output must match a run of rows of X.")
    if width == 0 or weights.shape[0] == 0:
        out[:, :] = 0
        return
    cdef const int64_t* ends = &neighbors[0]
    cdef const double* edges = &weights[0]
    with nogil:
        for i in range(out.shape[0]):
            row = first + i
            start = starts[row]
            count = starts[row + 1] - start
            if floating is double:
                laplacian_row_double(&X[0, 0], width, row, ends + start, edges + start, count, &out[i, 0])
            else:
                laplacian_row_float(&X[0, 0], width, row, ends + start, edges + start, count, &out[i, 0])
