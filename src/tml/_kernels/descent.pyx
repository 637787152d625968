"""The two small loops that would cost a solver step more in Python than its matrix products do."""
from cython cimport floating
from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport daxpy, ddot, saxpy, sdot

from blas cimport blas_int

import numpy as np


cdef inline double dot(blas_int n, const floating* a, const floating* b) noexcept nogil:
    cdef blas_int one = 1
    if floating is double:
        return ddot(&n, <double*>a, &one, <double*>b, &one)
    else:
        return sdot(&n, <float*>a, &one, <float*>b, &one)


cdef inline void add_multiple(blas_int n, double weight, const floating* a, floating* out) noexcept nogil:
    cdef blas_int one = 1
    cdef floating multiple = <floating>weight
    if floating is double:
        daxpy(&n, &multiple, <double*>a, &one, out, &one)
    else:
        saxpy(&n, &multiple, <float*>a, &one, out, &one)


def lbfgs_direction(
    const floating[::1] gradient, const floating[::1] scaling, const floating[:, ::1] steps,
    const floating[:, ::1] changes, const double[::1] curvatures, list slots,
):
    """Minus the L-BFGS inverse Hessian times `gradient`, from the diagonal guess `scaling`.

    `slots` lists the rows of `steps`, `changes` and `curvatures` (step · change) to use, oldest first.
    """
    cdef Py_ssize_t i, slot, age, count = len(slots)
    if not gradient.shape[0] == scaling.shape[0] == steps.shape[1] == changes.shape[1] < 2**31:
        raise ValueError("Expected vectors of one length, below 2³¹.")
    if count > 32:
        raise ValueError("Expected at most 32 remembered steps.")
    cdef blas_int n = gradient.shape[0]
    result = np.empty(n, np.float64 if floating is double else np.float32)
    if n == 0:
        return result
    cdef floating[::1] direction = result
    cdef floating size = 1
    cdef double weight
    cdef double[32] weights
    cdef Py_ssize_t[32] used
    for age in range(count):
        used[age] = slots[age]
    with nogil:
        if count:
            slot = used[count - 1]
            for i in range(n):
                direction[i] = changes[slot, i] * scaling[i]
            size = <floating>(curvatures[slot] / dot(n, &changes[slot, 0], &direction[0]))
        for i in range(n):
            direction[i] = -gradient[i]
        for age in range(count - 1, -1, -1):
            slot = used[age]
            weights[age] = dot(n, &steps[slot, 0], &direction[0]) / curvatures[slot]
            add_multiple(n, -weights[age], &changes[slot, 0], &direction[0])
        for i in range(n):
            direction[i] *= size * scaling[i]
        for age in range(count):
            slot = used[age]
            weight = weights[age] - dot(n, &changes[slot, 0], &direction[0]) / curvatures[slot]
            add_multiple(n, weight, &steps[slot, 0], &direction[0])
    return result


def private_share(const double[::1] energies, const double[::1] overlaps, double prior, double smoothing):
    """The t in [0, 1) that minimises prior / (1 − t) + Σ energy / (smoothing + t + (1 − t) overlap)."""
    if energies.shape[0] != overlaps.shape[0]:
        raise ValueError("Expected one overlap for each energy.")
    cdef Py_ssize_t i
    cdef double low = 0, high = 1, t = 0, pull, bend, term, denominator, excess, following
    for _ in range(100):
        pull = bend = 0
        for i in range(energies.shape[0]):
            denominator = smoothing + t + (1 - t) * overlaps[i] + 1e-100
            term = energies[i] * (1 - overlaps[i]) / (denominator * denominator)
            pull += term
            bend += term / denominator * (1 - overlaps[i])
        if pull <= 0:
            return t
        # The minimum has pull^(−½) = (1 − t) / √prior, an equation that is nearly linear in t.
        excess = 1 / sqrt(pull) - (1 - t) / sqrt(prior)
        if excess >= 0:
            high = t
        else:
            low = t
        following = t - excess / (bend / pull / sqrt(pull) + 1 / sqrt(prior))
        if not low <= following <= high:
            following = (low + high) / 2
        if fabs(following - t) <= 1e-15 * t:
            break
        t = following
    return min(t, 1 - 1e-16)
