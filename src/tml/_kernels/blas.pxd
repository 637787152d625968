# By-value, row-major wrappers over scipy's BLAS. Each `ld` is the distance between rows.
from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm, dsyrk, sgemm

include "blas_int.pxi"


cdef inline void gemm(
    bint transpose_a, bint transpose_b, blas_int m, blas_int n, blas_int k,
    floating alpha, const floating* a, blas_int lda, const floating* b, blas_int ldb,
    floating beta, floating* c, blas_int ldc,
) noexcept nogil:
    """c (m x n) = alpha op(a) op(b) + beta c, with k the inner length."""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    if m == 0 or n == 0:
        return
    lda, ldb = max(lda, 1), max(ldb, 1)
    # Row-major c is column-major cᵀ = op(b)ᵀ op(a)ᵀ.
    if floating is double:
        dgemm(&op_b, &op_a, &n, &m, &k, &alpha, <double*>b, &ldb, <double*>a, &lda, &beta, c, &ldc)
    else:
        sgemm(&op_b, &op_a, &n, &m, &k, &alpha, <float*>b, &ldb, <float*>a, &lda, &beta, c, &ldc)


cdef inline void add_lower_gram(blas_int n, blas_int k, const double* rows, double* out) noexcept nogil:
    """The lower triangle of out (k x k) += rowsᵀ rows, for n contiguous rows."""
    cdef double one = 1
    dsyrk("U", "N", &k, &n, &one, <double*>rows, &k, &one, out, &k)
