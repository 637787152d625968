/* Matrix-vector loops over rows padded with zeros to `width`, a multiple of 4.
 *
 * BLAS took three times as long here: its calls cost more than a small matrix's arithmetic.
 */
#ifndef TML_RANK_ONE_H
#define TML_RANK_ONE_H

#include <math.h>

#include "simd.h"

#define TML_LANES(count) _Pragma("omp simd") for (ptrdiff_t lane = 0; lane < (count); lane++)

/* Four lanes in one register. With plain arrays, GCC passes the sums through the stack at twice the cost. */
#if defined(TML_GNU_EXTENSIONS)
typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
#define TML_ADD_MULTIPLE(sum, weight, values) (sum) += (weight) * *(const quad *)(values)
#else
typedef double quad[4];
#define TML_ADD_MULTIPLE(sum, weight, values) TML_LANES(4) (sum)[lane] += (weight) * (values)[lane]
#endif

/* out = the sum of weights[i] * rows[i], added to out if `keep`, for 4 * `count` columns. */
TML_INLINE void combine_columns(
    const double *rows, ptrdiff_t n, ptrdiff_t width, const double *weights, int keep, double *out, int count
) {
    quad sums[8] = {{0}};
    for (ptrdiff_t i = 0; i < n; i++) {
        for (int k = 0; k < count; k++) TML_ADD_MULTIPLE(sums[k], weights[i], rows + i * width + 4 * k);
    }
    for (int k = 0; k < count; k++) {
        if (keep) TML_ADD_MULTIPLE(sums[k], 1.0, out + 4 * k);
#if defined(TML_GNU_EXTENSIONS)
        *(quad *)(out + 4 * k) = sums[k];
#else
        TML_LANES(4) out[4 * k + lane] = sums[k][lane];
#endif
    }
}

TML_INLINE void combine_rows_body(
    const double *rows, ptrdiff_t n, ptrdiff_t width, const double *weights, int keep, double *out
) {
    ptrdiff_t j = 0;
    for (; j + 32 <= width; j += 32) combine_columns(rows + j, n, width, weights, keep, out + j, 8);
    for (; j + 12 <= width; j += 12) combine_columns(rows + j, n, width, weights, keep, out + j, 3);
    for (; j < width; j += 4) combine_columns(rows + j, n, width, weights, keep, out + j, 1);
}
TML_DISPATCH(
    combine_rows,
    (const double *rows, ptrdiff_t n, ptrdiff_t width, const double *weights, int keep, double *out),
    (rows, n, width, weights, keep, out)
)

/* out[i] = factor * (rows[i] . x) */
TML_INLINE void row_products_body(
    const double *rows, ptrdiff_t n, ptrdiff_t width, const double *x, double factor, double *out
) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double sums[4] = {0, 0, 0, 0};
        for (ptrdiff_t j = 0; j < width; j += 4) {
            TML_LANES(4) sums[lane] += rows[i * width + j + lane] * x[j + lane];
        }
        out[i] = factor * ((sums[0] + sums[2]) + (sums[1] + sums[3]));
    }
}
TML_DISPATCH(
    row_products,
    (const double *rows, ptrdiff_t n, ptrdiff_t width, const double *x, double factor, double *out),
    (rows, n, width, x, factor, out)
)

/* *out = x' matrix x for a symmetric width x width matrix, from the 4 x 4 tiles of its upper half. */
TML_INLINE void quadratic_form_body(const double *matrix, ptrdiff_t width, const double *x, double *out) {
    double total[4] = {0, 0, 0, 0};
    for (ptrdiff_t i = 0; i < width; i += 4) {
        const double *rows = matrix + i * width;
        double a[4], b[4], c[4], d[4];
        TML_LANES(4) {
            double half = 0.5 * x[i + lane];
            a[lane] = half * rows[i + lane];
            b[lane] = half * rows[width + i + lane];
            c[lane] = half * rows[2 * width + i + lane];
            d[lane] = half * rows[3 * width + i + lane];
        }
        for (ptrdiff_t j = i + 4; j < width; j += 4) {
            TML_LANES(4) {
                a[lane] += x[j + lane] * rows[j + lane];
                b[lane] += x[j + lane] * rows[width + j + lane];
                c[lane] += x[j + lane] * rows[2 * width + j + lane];
                d[lane] += x[j + lane] * rows[3 * width + j + lane];
            }
        }
        TML_LANES(4) total[lane] += x[i] * a[lane] + x[i + 1] * b[lane] + x[i + 2] * c[lane] + x[i + 3] * d[lane];
    }
    *out = 2 * ((total[0] + total[2]) + (total[1] + total[3]));
}
TML_DISPATCH(
    quadratic_form, (const double *matrix, ptrdiff_t width, const double *x, double *out), (matrix, width, x, out)
)

/* rows[i] += sign * x[i] * x. With a sign of 1 or -1, a symmetric matrix stays exactly symmetric. */
TML_INLINE void add_outer_product_body(double *rows, ptrdiff_t n, ptrdiff_t width, double sign, const double *x) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double weight = sign * x[i];
        TML_LANES(width) rows[i * width + lane] += weight * x[lane];
    }
}
TML_DISPATCH(
    add_outer_product,
    (double *rows, ptrdiff_t n, ptrdiff_t width, double sign, const double *x),
    (rows, n, width, sign, x)
)

/* out = factor * x */
TML_INLINE void scale_row_body(const double *x, ptrdiff_t width, double factor, double *out) {
    for (ptrdiff_t j = 0; j < width; j += 4) {
        TML_LANES(4) out[j + lane] = factor * x[j + lane];
    }
}
TML_DISPATCH(scale_row, (const double *x, ptrdiff_t width, double factor, double *out), (x, width, factor, out))

TML_INLINE void orthogonalise(const double *rows, ptrdiff_t n, ptrdiff_t width, double *weights, double *x) {
    row_products_body(rows, n, width, x, -1, weights);
    combine_rows_body(rows, n, width, weights, 1, x);
}

TML_INLINE void extend_basis(
    const double *matrix, ptrdiff_t d, ptrdiff_t width, double factor, double *basis, ptrdiff_t n,
    double *weights, double *diagonal, double *length
) {
    double *row = basis + n * width, *next = row + width, squared;
    /* The product starts from the row as it is, so it need not wait for the length's root and inverse. */
    combine_rows_body(matrix, d, width, row, 0, next);
    scale_row_body(next, width, factor / *length, next);
    scale_row_body(row, width, 1 / *length, row);
    if (n == 0) orthogonalise(row, 1, width, weights + 1, next);
    else orthogonalise(row - width, 2, width, weights, next);
    *diagonal = -weights[1];
    *length = 0;
    if (n + 1 == d) return;
    orthogonalise(basis, n + 1, width, weights, next);
    row_products_body(next, 1, width, next, 1, &squared);
    if (squared < 1e-20) { /* So much has cancelled that rounding errors may be a large share of the rest. */
        orthogonalise(basis, n + 1, width, weights, next);
        row_products_body(next, 1, width, next, 1, &squared);
    }
    *length = sqrt(squared);
}

/* One Lanczos step on factor * matrix. It normalises basis row n, whose *length is given, and leaves the next
 * row and its *length. Narrow matrices get loops of a fixed width, which the compiler unrolls. */
TML_INLINE void lanczos_step_body(
    const double *matrix, ptrdiff_t d, ptrdiff_t width, double factor, double *basis, ptrdiff_t n,
    double *weights, double *diagonal, double *length
) {
    if (width == 8) extend_basis(matrix, d, 8, factor, basis, n, weights, diagonal, length);
    else if (width == 12) extend_basis(matrix, d, 12, factor, basis, n, weights, diagonal, length);
    else if (width == 16) extend_basis(matrix, d, 16, factor, basis, n, weights, diagonal, length);
    else extend_basis(matrix, d, width, factor, basis, n, weights, diagonal, length);
}
TML_DISPATCH(
    lanczos_step,
    (const double *matrix, ptrdiff_t d, ptrdiff_t width, double factor, double *basis, ptrdiff_t n,
     double *weights, double *diagonal, double *length),
    (matrix, d, width, factor, basis, n, weights, diagonal, length)
)

#endif
