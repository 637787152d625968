"""TML's coupling to fixed sources, and the objective of one task that has a coupling or a linear term.

`_pairs/solver/coupling.py` states the problem. Metrics are flattened.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython cimport auto_pickle
from libc.math cimport fabs, sqrt

from blas cimport dot, gemm, gemv

from .descent cimport Objective

import numpy as np

cdef enum:
    PRODUCTS_FOR_A_POLL = 1 << 24


cdef double private_share(
    Py_ssize_t n, const double* energies, const double* overlaps, double prior, double smoothing
) noexcept nogil:
    """The t in [0, 1) that minimises prior / (1 − t) + Σ energy / (smoothing + t + (1 − t) overlap)."""
    cdef Py_ssize_t i
    cdef double low = 0, high = 1, t = 0, pull, bend, term, denominator, excess, following
    for _ in range(100):
        pull = bend = 0
        for i in range(n):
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


@auto_pickle(False)
cdef class SourceEnvelope:
    """R_δ for sources with the orthonormal rows `basis`, and δ = `smoothing`.

    `overlaps` has an entry for each row, and a last one, 0, for all other directions. After a call, `share`
    is the t that attains R_δ, and `stiffness` half its largest curvature.
    """
    cdef const double[:, ::1] basis
    cdef const double[::1] overlaps
    cdef double[::1] inside, energies
    cdef double prior, smoothing
    cdef readonly double share, stiffness

    def __init__(self, basis, overlaps, prior, smoothing):
        self.basis, self.overlaps, self.prior, self.smoothing = basis, overlaps, prior, smoothing
        if not (0 < self.basis.shape[0] == self.overlaps.shape[0] - 1 and 0 < self.basis.shape[1] < 2**31):
            raise ValueError("Expected a basis of fewer than 2³¹ columns, and one more overlap than rows.")
        self.inside, self.energies = np.empty((2, len(overlaps)))

    def __call__(self, metric):
        """The value less the prior, and half its gradient."""
        half = np.array(metric, np.float64)
        if half.shape != (self.basis.shape[1],):
            raise ValueError(f"Expected a metric of {self.basis.shape[1]} entries.")
        cdef double[::1] entries = half
        return self.evaluate(&entries[0]), half

    cdef double evaluate(self, double* metric) noexcept nogil:
        """`metric` is left holding half the gradient."""
        cdef Py_ssize_t i, k = self.basis.shape[0], n = self.basis.shape[1]
        cdef const double* basis = &self.basis[0, 0]
        cdef double* inside = &self.inside[0]
        gemv(False, k, n, 1.0, basis, n, metric, 1, 0.0, inside, 1)
        gemv(True, n, k, -1.0, basis, n, inside, 1, 1.0, metric, 1)
        inside[k], self.energies[k] = 0, dot(n, metric, metric)
        for i in range(k):
            self.energies[i] = inside[i] * inside[i]
        self.share = private_share(k + 1, &self.energies[0], &self.overlaps[0], self.prior, self.smoothing)
        cdef double value = self.prior * self.share / (1 - self.share)
        for i in range(k + 1):
            self.stiffness = 1 / (self.smoothing + self.share + (1 - self.share) * self.overlaps[i] + 1e-100)
            value += self.energies[i] * self.stiffness
            inside[i] *= self.stiffness
        gemv(True, n, k, 1.0, basis, n, inside, 1, self.stiffness, metric, 1)
        return value


@auto_pickle(False)
cdef class CoupledObjective(Objective):
    """loss(F) + ridge / 2 ‖M‖² + <linear, M> + weight / 2 · envelope(M + shift), where M = F Fᵀ.

    F is flattened, has `rank` columns, and is float64. `coupling` is (envelope, weight, shift), or None.
    """
    cdef Objective loss
    cdef SourceEnvelope envelope
    cdef Py_ssize_t width, rank
    cdef double ridge, weight
    cdef const double[::1] linear, shift
    cdef double[::1] metric, pull

    def __init__(self, Objective loss not None, rank, ridge, linear, coupling):
        if rank < 1 or loss.size < 1 or loss.size % rank or (loss.size // rank) ** 2 >= 2**31:
            raise ValueError("Expected a factor with whole rows, and fewer than 2³¹ entries in its metric.")
        self.loss, self.size, self.ridge = loss, loss.size, ridge
        self.width, self.rank = loss.size // rank, rank
        self.envelope, self.weight, shift = coupling or (None, 0.0, 0.0)
        self.metric, self.pull = np.zeros((2, self.width * self.width))
        self.linear, self.shift = np.ravel(linear) + self.pull, np.ravel(shift) + self.pull
        if self.envelope is not None and self.envelope.basis.shape[1] != self.metric.shape[0]:
            raise ValueError("The sources and the factor have different widths.")

    cdef int evaluate(self, bint single, const void* point, void* gradient, double* value) except -1 nogil:
        if single:
            raise ValueError("The point must be float64.")
        cdef Py_ssize_t i, d = self.width, r = self.rank, n = d * d
        cdef const double* factor = <const double*>point
        cdef double* metric = &self.metric[0]
        cdef double* pull = &self.pull[0]
        cdef const double* linear = &self.linear[0]
        cdef const double* shift = &self.shift[0]
        cdef double weight = self.weight, ridge = self.ridge
        self.loss.evaluate(False, point, gradient, value)
        gemm(False, True, d, d, r, 1.0, factor, r, factor, r, 0.0, metric, d)
        value[0] += ridge / 2 * dot(n, metric, metric) + dot(n, linear, metric)
        if self.envelope is not None:
            for i in range(n):
                pull[i] = metric[i] + shift[i]
            value[0] += weight / 2 * self.envelope.evaluate(pull)
        for i in range(n):
            metric[i] = weight * pull[i] + ridge * metric[i] + linear[i]
        gemm(False, False, d, r, d, 2.0, metric, d, factor, r, 1.0, <double*>gradient, r)
        if n * r > PRODUCTS_FOR_A_POLL:
            with gil:
                PyErr_CheckSignals()
        return 0
