"""Second moments of rows whose features are dropped at random, averaged over all corruptions."""
import numpy as np


def expectations(const double[:, ::1] scatter, const double[::1] rates):
    """U = E[XᵀX̃] and V = E[X̃ᵀX̃], given XᵀX and each feature's chance of being set to zero."""
    cdef Py_ssize_t width = rates.shape[0], i, j
    if scatter.shape[0] != width or scatter.shape[1] != width:
        raise ValueError("Expected a square scatter matrix and one rate for each of its rows.")
    cross, corrupted = np.empty((width, width)), np.empty((width, width))
    cdef double[:, ::1] u = cross, v = corrupted
    with nogil:
        for i in range(width):
            for j in range(width):
                u[i, j] = scatter[i, j] * (1 - rates[j])
                v[i, j] = scatter[i, j] * ((1 - rates[i]) * (1 - rates[j]))
            # A feature survives together with itself whenever it survives at all.
            v[i, i] = u[i, i]
    return cross, corrupted
