# By-value, row-major wrappers over scipy's BLAS. Each `ld` is the distance between rows.
from cython cimport floating
from scipy.linalg.cython_blas cimport ddot, dgemm, dgemv, dsyrk, sdot, sgemm, sgemv, ssyrk

include "blas_int.pxi"


cdef inline double dot(blas_int n, const floating* a, const floating* b) noexcept nogil:
    cdef blas_int one = 1
    if floating is double:
        return ddot(&n, <double*>a, &one, <double*>b, &one)
    else:
        return sdot(&n, <float*>a, &one, <float*>b, &one)


cdef inline void gemv(
    bint transpose, blas_int m, blas_int k, floating alpha, const floating* a, blas_int lda,
    const floating* x, blas_int x_step, floating beta, floating* y, blas_int y_step,
) noexcept nogil:
    """y (m) = alpha op(a) x + beta y. gemm would first copy all of a."""
    cdef char op = b"N" if transpose else b"T"
    cdef blas_int n_rows = m if transpose else k, n_columns = k if transpose else m
    if floating is double:
        dgemv(&op, &n_rows, &n_columns, &alpha, <double*>a, &lda, <double*>x, &x_step, &beta, y, &y_step)
    else:
        sgemv(&op, &n_rows, &n_columns, &alpha, <float*>a, &lda, <float*>x, &x_step, &beta, y, &y_step)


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
    if n == 1 and k > 0:
        gemv(transpose_a, m, k, alpha, a, lda, b, 1 if transpose_b else ldb, beta, c, ldc)
        return
    # Row-major c is column-major cᵀ = op(b)ᵀ op(a)ᵀ.
    if floating is double:
        dgemm(&op_b, &op_a, &n, &m, &k, &alpha, <double*>b, &ldb, <double*>a, &lda, &beta, c, &ldc)
    else:
        sgemm(&op_b, &op_a, &n, &m, &k, &alpha, <float*>b, &ldb, <float*>a, &lda, &beta, c, &ldc)


cdef inline void add_lower_products(
    bint transpose, blas_int n, blas_int k, const floating* a, blas_int lda, floating* out
) noexcept nogil:
    """The lower triangle of out (n x n) += op(a) op(a)ᵀ, with k the inner length."""
    cdef char op = b"N" if transpose else b"T"
    cdef floating one = 1
    if floating is double:
        dsyrk("U", &op, &n, &k, &one, <double*>a, &lda, &one, out, &n)
    else:
        ssyrk("U", &op, &n, &k, &one, <float*>a, &lda, &one, out, &n)
