"""Second moments of rows whose features are dropped at random, averaged over all corruptions."""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt

from blas cimport add_lower_products, gemm

import numpy as np

cdef Py_ssize_t BLOCK = 512  # Rows in one call of BLAS.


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


def projected_expectations(
    const double[:, ::1] coordinates, const double[:, ::1] kept, const double[:, ::1] basis,
    const double[::1] rates, const double[::1] squares,
):
    """PᵀUP and PᵀVP for the `basis` P, with no d x d array.

    `coordinates` is X P, `kept` is X diag(1 − rates) P or, where all rates are equal, None, and `squares` is
    the diagonal of XᵀX.
    """
    cdef Py_ssize_t n = coordinates.shape[0], width = basis.shape[0], k = basis.shape[1], first, count, i, j
    cdef bint one_rate = kept is None
    if min(width, k) == 0 or coordinates.shape[1] != k or not width == rates.shape[0] == squares.shape[0]:
        raise ValueError("Expected a coordinate for each direction, and a rate and a square a feature.")
    if not one_rate and (kept.shape[0] != n or kept.shape[1] != k):
        raise ValueError("The kept coordinates must have the shape of the whole ones.")
    cross, corrupted = np.zeros((k, k)), np.zeros((k, k))
    cdef double[:, ::1] u = cross, v = corrupted, noise = np.empty((BLOCK, k))
    cdef double share = 1 - rates[0], deviation
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        with nogil:
            if one_rate:
                add_lower_products(True, k, count, &coordinates[first, 0], k, &v[0, 0])
            else:
                add_lower_products(True, k, count, &kept[first, 0], k, &v[0, 0])
                gemm(
                    True, False, k, k, count, 1.0, &coordinates[first, 0], k, &kept[first, 0], k,
                    1.0, &u[0, 0], k,
                )
        PyErr_CheckSignals()
    if one_rate:
        for i in range(k):
            for j in range(i + 1):
                u[i, j] = u[j, i] = share * v[i, j]
                v[i, j] *= share * share
    for first in range(0, width, BLOCK):
        count = min(BLOCK, width - first)
        with nogil:
            for i in range(count):
                deviation = sqrt(rates[first + i] * (1 - rates[first + i]) * squares[first + i])
                for j in range(k):
                    noise[i, j] = deviation * basis[first + i, j]
            add_lower_products(True, k, count, &noise[0, 0], k, &v[0, 0])
        PyErr_CheckSignals()
    for i in range(k):
        for j in range(i):
            v[j, i] = v[i, j]
    return cross, corrupted
