"""Products with the Laplacian L = diag(W1) − W of a sparse graph. Callers check the indices."""
from cython cimport floating
from libc.stdint cimport int64_t


def laplacian_rows(
    const int64_t[::1] starts, const int64_t[::1] neighbors, const double[::1] weights,
    const floating[:, ::1] X, Py_ssize_t first, double[:, ::1] out,
):
    """Write the rows of L X from `first` on, given the graph's CSR arrays.

    Summing differences keeps the result exact however far X lies from the origin.
    """
    cdef Py_ssize_t width = X.shape[1], i, edge, column
    cdef const floating* own
    cdef const floating* other
    cdef double* total
    cdef double weight
    if starts.shape[0] != X.shape[0] + 1 or neighbors.shape[0] != weights.shape[0]:
        raise ValueError("The graph must have one row for each row of X.")
    if out.shape[1] != width or not 0 <= first <= X.shape[0] - out.shape[0]:
        raise ValueError("The output must match a run of rows of X.")
    if width == 0:
        return
    with nogil:
        for i in range(out.shape[0]):
            own, total = &X[first + i, 0], &out[i, 0]
            for column in range(width):
                total[column] = 0
            for edge in range(starts[first + i], starts[first + i + 1]):
                other, weight = &X[neighbors[edge], 0], weights[edge]
                for column in range(width):
                    total[column] += weight * (<double>own[column] - <double>other[column])
