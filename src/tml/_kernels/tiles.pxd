# The inner products of a tile, cut as `_numerics/runtime/tiling.py` says.
from cython cimport floating
from libc.stdint cimport uintptr_t

from blas cimport blas_int, gemm


cdef extern from "tile_gemm.h" nogil:
    bint has_avx2()
    void tile_gemm_double(
        Py_ssize_t, Py_ssize_t, Py_ssize_t, double, const double*, Py_ssize_t, Py_ssize_t,
        const double*, Py_ssize_t, double, double*, Py_ssize_t,
    )
    void tile_gemm_float(
        Py_ssize_t, Py_ssize_t, Py_ssize_t, float, const float*, Py_ssize_t, Py_ssize_t,
        const float*, Py_ssize_t, float, float*, Py_ssize_t,
    )

cdef struct Tiling:
    Py_ssize_t height, width, panel, depth
    bint own_gemm

cdef enum:
    CACHE_LINE = 64
    LONGEST_SIDE = 384


cdef inline void tile_gemm(
    bint own, bint transpose_a, bint transpose_b, blas_int m, blas_int n, blas_int k,
    floating alpha, const floating* a, blas_int lda, const floating* b, blas_int ldb,
    floating beta, floating* c, blas_int ldc,
) noexcept nogil:
    """`gemm` or, with `own`, our loops where the operands are small enough to be in the cache."""
    cdef Py_ssize_t a_row = 1 if transpose_a else lda, a_column = lda if transpose_a else 1
    if transpose_b or not (own and k > 0 and 1 < n <= LONGEST_SIDE and has_avx2()):
        gemm(transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
    elif floating is double:
        tile_gemm_double(m, n, k, alpha, a, a_row, a_column, b, ldb, beta, c, ldc)
    else:
        tile_gemm_float(m, n, k, alpha, a, a_row, a_column, b, ldb, beta, c, ldc)


cdef inline Tiling checked_tiling(tiles) except *:
    cdef Tiling tiling
    tiling.height, tiling.width, tiling.panel, tiling.depth, tiling.own_gemm = tiles
    if min(tiling.height, tiling.width, tiling.panel + 1, tiling.depth) < 1:
        raise ValueError("A tile must have a positive size.")
    return tiling


cdef inline floating* aligned(floating* buffer) noexcept nogil:
    """The first cache line of a buffer that has CACHE_LINE spare entries."""
    return <floating*>((<uintptr_t>buffer + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)


cdef inline const floating* as_panels(
    const floating* columns, Py_ssize_t width, Py_ssize_t d, Py_ssize_t panel, floating* buffer
) noexcept nogil:
    """Transpose each `panel` points of `columns` (width x d) into `buffer`. With no panels, leave them."""
    cdef Py_ssize_t left = 0, count, j, k
    if panel == 0:
        return columns
    while left < width:
        count = min(panel, width - left)
        for k in range(d):
            for j in range(count):
                buffer[left * d + k * count + j] = columns[(left + j) * d + k]
        left += panel
    return buffer


cdef inline void tile_products(
    const floating* rows, Py_ssize_t height, const floating* panels, Py_ssize_t left, Py_ssize_t width,
    Py_ssize_t d, Tiling tiling, floating* out, Py_ssize_t stride,
) noexcept nogil:
    """out[:, left:width] = -2 rows columnsᵀ, where a panel starts at `left`."""
    cdef Py_ssize_t count, panel = tiling.panel
    while left < width:
        count = min(panel, width - left) if panel else width - left
        tile_gemm(
            tiling.own_gemm, False, panel == 0, height, count, d, <floating>-2, rows, d, panels + left * d,
            count if panel else d, <floating>0, out + left, stride,
        )
        left += count
