/* The vector loop of the all-pairs pass. */
#include "simd.h"

/* A run of pairs of one sign y. On entry tile[j] + norms[j] is a squared distance less the row's norm, which
 * `offset` = margin - y + y * norm brings back. On exit tile[j] is w y a, and has been added to columns[j].
 * `sums` receives, without weights: the hinge, the slopes, the Huber value and the count of curved pairs. */
#define TML_HINGE_LOOP(real) \
    TML_INLINE void hinge_##real##_body( \
        real *tile, const real *norms, real *columns, ptrdiff_t n, real sign, real offset, real weight, \
        real smoothing, double *sums) { \
        real loss = 0, slopes = 0, smoothed = 0, curved = 0; \
        if (smoothing > 0) { \
            const real steepness = 1 / smoothing, half = smoothing / 2; \
            _Pragma("omp simd reduction(+:loss, slopes, smoothed, curved)") \
            for (ptrdiff_t j = 0; j < n; j++) { \
                real violation = offset + sign * (tile[j] + norms[j]); \
                violation = violation > 0 ? violation : 0; \
                real slope = violation * steepness; \
                curved += ((slope > 0) & (slope < 1)) ? 1 : (real)0; \
                slope = slope < 1 ? slope : 1; \
                loss += violation; \
                slopes += slope; \
                smoothed += slope * (violation - half * slope); \
                tile[j] = weight * slope; \
                columns[j] += weight * slope; \
            } \
        } else { \
            _Pragma("omp simd reduction(+:loss, slopes)") \
            for (ptrdiff_t j = 0; j < n; j++) { \
                real violation = offset + sign * (tile[j] + norms[j]); \
                real slope = violation > 0 ? 1 : (real)0; \
                loss += slope * violation; \
                slopes += slope; \
                tile[j] = weight * slope; \
                columns[j] += weight * slope; \
            } \
            smoothed = loss; \
        } \
        sums[0] = loss, sums[1] = slopes, sums[2] = smoothed, sums[3] = curved; \
    } \
    TML_DISPATCH(hinge_##real, \
        (real *tile, const real *norms, real *columns, ptrdiff_t n, real sign, real offset, real weight, \
         real smoothing, double *sums), \
        (tile, norms, columns, n, sign, offset, weight, smoothing, sums))

TML_HINGE_LOOP(double)
TML_HINGE_LOOP(float)
