"""`tile_gemm.h` as Python sees it: whether this processor can run it, and one product to test it by."""
from cython cimport floating

from tiles cimport has_avx2, tile_gemm


def has_own_gemm():
    return bool(has_avx2())


def tile_product(
    bint own, bint transpose, double alpha, const floating[:, ::1] a, const floating[:, ::1] b,
    Py_ssize_t n, double beta, floating[:, ::1] c,
):
    """c[:, :n] = alpha op(a) b[:, :n] + beta c[:, :n]."""
    cdef Py_ssize_t m = c.shape[0], k = b.shape[0]
    if (a.shape[transpose], a.shape[1 - transpose]) != (m, k) or min(m, n, k) < 1:
        raise ValueError("The shapes do not match.")
    if n > min(b.shape[1], c.shape[1]):
        raise ValueError("There are too few columns.")
    tile_gemm(
        own, transpose, False, m, n, k, <floating>alpha, &a[0, 0], a.shape[1], &b[0, 0], b.shape[1],
        <floating>beta, &c[0, 0], c.shape[1],
    )
