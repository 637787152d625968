"""The two small loops that would cost a solver step more in Python than its matrix products do."""
from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport daxpy, ddot

from blas cimport blas_int

import numpy as np


def lbfgs_direction(
    const double[::1] gradient, const double[::1] scaling, const double[:, ::1] steps,
    const double[:, ::1] changes, const double[::1] curvatures, list slots,
):
    """Minus the L-BFGS inverse Hessian times `gradient`, from the diagonal guess `scaling`.

    `slots` lists the rows of `steps`, `changes` and `curvatures` (step · change) to use, oldest first.
    """
    cdef Py_ssize_t i, slot, age, count = len(slots)
    if not gradient.shape[0] == scaling.shape[0] == steps.shape[1] == changes.shape[1] < 2**31:
        raise ValueError("Expected vectors of one length, below 2³¹.")
    cdef blas_int n = gradient.shape[0], one = 1
    cdef double weight, total = 0
    result = np.negative(gradient)
    if n == 0:
        return result
    cdef double[::1] direction = result
    cdef double[32] weights
    if count > 32:
        raise ValueError("Expected at most 32 remembered steps.")
    for age in range(count - 1, -1, -1):
        slot = slots[age]
        weights[age] = ddot(&n, <double*>&steps[slot, 0], &one, &direction[0], &one) / curvatures[slot]
        weight = -weights[age]
        daxpy(&n, &weight, <double*>&changes[slot, 0], &one, &direction[0], &one)
    weight = 1
    if count:
        slot = slots[count - 1]
        for i in range(n):
            total += changes[slot, i] * changes[slot, i] * scaling[i]
        weight = curvatures[slot] / total
    for i in range(n):
        direction[i] *= weight * scaling[i]
    for age in range(count):
        slot = slots[age]
        weight = ddot(&n, <double*>&changes[slot, 0], &one, &direction[0], &one) / curvatures[slot]
        weight = weights[age] - weight
        daxpy(&n, &weight, <double*>&steps[slot, 0], &one, &direction[0], &one)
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
