/* Loops over a list of index pairs. Rows are `width` values long and contiguous. */
#include "simd.h"

#define TML_PAIR_LIST_LOOPS(real) \
    TML_INLINE void pair_distances_##real##_body( \
        const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, double *out) { \
        for (ptrdiff_t p = 0; p < count; p++) { \
            const real *a = rows + pairs[2 * p] * width, *b = rows + pairs[2 * p + 1] * width; \
            real sum = 0; \
            TML_SUM_LOOP \
            for (ptrdiff_t k = 0; k < width; k++) sum += (a[k] - b[k]) * (a[k] - b[k]); \
            out[p] = sum; \
        } \
    } \
    TML_DISPATCH(pair_distances_##real, \
        (const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, double *out), \
        (rows, width, pairs, count, out)) \
    TML_INLINE void pair_forces_##real##_body( \
        const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, \
        const double *strengths, real *out) { \
        for (ptrdiff_t p = 0; p < count; p++) { \
            if (strengths[p] == 0 || pairs[2 * p] == pairs[2 * p + 1]) continue; \
            const real strength = (real)strengths[p]; \
            const real *a = rows + pairs[2 * p] * width, *b = rows + pairs[2 * p + 1] * width; \
            real *on_a = out + pairs[2 * p] * width, *on_b = out + pairs[2 * p + 1] * width; \
            TML_PLAIN_LOOP \
            for (ptrdiff_t k = 0; k < width; k++) { \
                const real force = strength * (a[k] - b[k]); \
                on_a[k] += force; \
                on_b[k] -= force; \
            } \
        } \
    } \
    TML_DISPATCH(pair_forces_##real, \
        (const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, \
         const double *strengths, real *out), \
        (rows, width, pairs, count, strengths, out))

#if defined(__GNUC__)
#define TML_SUM_LOOP _Pragma("omp simd reduction(+:sum)")
#define TML_PLAIN_LOOP _Pragma("omp simd")
#else
#define TML_SUM_LOOP
#define TML_PLAIN_LOOP
#endif

TML_PAIR_LIST_LOOPS(double)
TML_PAIR_LIST_LOOPS(float)

TML_INLINE void hinge_slopes_body(
    const double *distances, const double *signed_weights, const double *anchors, ptrdiff_t count,
    double margin, double smoothing, double *slopes, double *strengths, double *sums) {
    const double steepness = smoothing > 0 ? 1 / smoothing : 1e300;
    double loss = 0, smoothed = 0, dual = 0, curved = 0;
#pragma omp simd reduction(+:loss, smoothed, dual, curved)
    for (ptrdiff_t p = 0; p < count; p++) {
        const double sign = signed_weights[p] > 0 ? 1.0 : -1.0, weight = sign * signed_weights[p];
        const double violation = margin - sign * (1 - distances[p]);
        double slope = anchors[p] + violation * steepness;
        slope = slope > 0 ? slope : 0;
        slope = slope < 1 ? slope : 1;
        const double moved = slope - anchors[p];
        loss += weight * (violation > 0 ? violation : 0);
        smoothed += weight * (slope * violation - 0.5 * smoothing * moved * moved);
        dual += weight * slope * (margin - sign);
        curved += slope * (1 - slope) > 0 ? weight : 0;
        slopes[p] = slope;
        strengths[p] = signed_weights[p] * slope;
    }
    sums[0] = loss, sums[1] = smoothed, sums[2] = dual, sums[3] = curved;
}
TML_DISPATCH(hinge_slopes,
    (const double *distances, const double *signed_weights, const double *anchors, ptrdiff_t count,
     double margin, double smoothing, double *slopes, double *strengths, double *sums),
    (distances, signed_weights, anchors, count, margin, smoothing, slopes, strengths, sums))
