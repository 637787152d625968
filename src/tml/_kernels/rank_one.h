/* Matrix-vector loops over rows padded with zeros to `width`, a multiple of 4.
 *
 * BLAS took three times as long here: its calls cost more than a small matrix's arithmetic.
 */
#ifndef TML_RANK_ONE_H
#define TML_RANK_ONE_H

#include "simd.h"

#define TML_LANES(count) _Pragma("omp simd") for (int lane = 0; lane < (count); lane++)

/* out = keep * out + the sum of weights[i] * rows[i], for `count` columns held in registers. */
TML_INLINE void combine_columns(
    const double *rows, ptrdiff_t n, ptrdiff_t width, const double *weights, int keep, double *out, int count
) {
    double sums[32];
    TML_LANES(count) sums[lane] = keep ? out[lane] : 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        TML_LANES(count) sums[lane] += weights[i] * rows[i * width + lane];
    }
    TML_LANES(count) out[lane] = sums[lane];
}

TML_INLINE void combine_rows_body(
    const double *rows, ptrdiff_t n, ptrdiff_t width, const double *weights, int keep, double *out
) {
    ptrdiff_t j = 0;
    for (; j + 32 <= width; j += 32) combine_columns(rows + j, n, width, weights, keep, out + j, 32);
    for (; j + 12 <= width; j += 12) combine_columns(rows + j, n, width, weights, keep, out + j, 12);
    for (; j < width; j += 4) combine_columns(rows + j, n, width, weights, keep, out + j, 4);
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
        for (ptrdiff_t j = 0; j < width; j += 4) {
            TML_LANES(4) rows[i * width + j + lane] += weight * x[j + lane];
        }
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

#endif
