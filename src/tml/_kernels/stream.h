/* The loops around the stream kernel's BLAS calls. */
#ifndef TML_STREAM_H
#define TML_STREAM_H

#include "simd.h"

/* out[i] = factor * (table[pairs[2 i]] - table[pairs[2 i + 1]]), subtracted in the wider of the two types. */
#define TML_GATHER(name, stored, wide, work) \
    TML_INLINE void name##_body( \
        const stored *table, ptrdiff_t d, const int64_t *pairs, ptrdiff_t n, double factor, work *out \
    ) { \
        for (ptrdiff_t i = 0; i < n; i++) { \
            const stored *a = table + pairs[2 * i] * d, *b = table + pairs[2 * i + 1] * d; \
            _Pragma("omp simd") for (ptrdiff_t j = 0; j < d; j++) \
                out[i * d + j] = (work)(((wide)a[j] - (wide)b[j]) * (wide)factor); \
        } \
    } \
    TML_DISPATCH_WIDE( \
        name, (const stored *table, ptrdiff_t d, const int64_t *pairs, ptrdiff_t n, double factor, work *out), \
        (table, d, pairs, n, factor, out) \
    )
TML_GATHER(gather_double_as_double, double, double, double)
TML_GATHER(gather_double_as_float, double, double, float)
TML_GATHER(gather_float_as_double, float, double, double)
TML_GATHER(gather_float_as_float, float, float, float)

/* out[i] = a[i] . b[i]. The lanes are explicit, so that the order of the sum does not depend on alignment. */
#define TML_ROW_DOTS(name, work, lanes) \
    TML_INLINE void name##_body(const work *a, const work *b, ptrdiff_t n, ptrdiff_t d, double *out) { \
        for (ptrdiff_t i = 0; i < n; i++, a += d, b += d) { \
            work sums[lanes] = {0}; \
            ptrdiff_t j = 0; \
            for (; j + lanes <= d; j += lanes) { \
                _Pragma("omp simd") for (int k = 0; k < lanes; k++) sums[k] += a[j + k] * b[j + k]; \
            } \
            double total = 0; \
            for (int k = 0; k < lanes; k += 4) total += (sums[k] + sums[k + 2]) + (sums[k + 1] + sums[k + 3]); \
            for (; j < d; j++) total += a[j] * b[j]; \
            out[i] = total; \
        } \
    } \
    TML_DISPATCH(name, (const work *a, const work *b, ptrdiff_t n, ptrdiff_t d, double *out), (a, b, n, d, out))
TML_ROW_DOTS(row_dots_double, double, 4)
TML_ROW_DOTS(row_dots_float, float, 8)

#endif
