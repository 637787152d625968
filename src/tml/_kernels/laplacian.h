/* One row of L X: the weighted sum of a row's differences from its neighbours. */
#include "simd.h"

/* Neighbours lie anywhere in X, so four are read at once to overlap their cache misses. */
#define TML_LAPLACIAN_ROW(real) \
    TML_INLINE void laplacian_row_##real##_body( \
        const real *X, ptrdiff_t width, ptrdiff_t row, const int64_t *ends, const double *weights, \
        ptrdiff_t count, double *out) { \
        const real *own = X + row * width; \
        for (ptrdiff_t j = 0; j < width; j++) out[j] = 0; \
        for (ptrdiff_t edge = 0; edge < count; edge += 4) { \
            const real *others[4]; \
            double w[4]; \
            for (int k = 0; k < 4; k++) { \
                others[k] = edge + k < count ? X + ends[edge + k] * width : own; \
                w[k] = edge + k < count ? weights[edge + k] : 0; \
            } \
            const real *a = others[0], *b = others[1], *c = others[2], *d = others[3]; \
            for (ptrdiff_t j = 0; j < width; j++) { \
                double x = own[j]; \
                out[j] += w[0] * (x - a[j]) + w[1] * (x - b[j]) + w[2] * (x - c[j]) + w[3] * (x - d[j]); \
            } \
        } \
    } \
    TML_DISPATCH( \
        laplacian_row_##real, \
        (const real *X, ptrdiff_t width, ptrdiff_t row, const int64_t *ends, const double *weights, \
         ptrdiff_t count, double *out), \
        (X, width, row, ends, weights, count, out))

TML_LAPLACIAN_ROW(double)
TML_LAPLACIAN_ROW(float)
