/* Loops over a list of index pairs. Rows are `width` values long and contiguous. */
#include "simd.h"

#define TML_PAIR_LIST_LOOPS(real) \
    TML_INLINE void pair_distances_##real##_body( \
        const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, double *out) { \
        for (ptrdiff_t p = 0; p < count; p++) { \
            const real *a = rows + pairs[2 * p] * width, *b = rows + pairs[2 * p + 1] * width; \
            /* Explicit lanes, since the compiler's own reduction adds them one after another. */ \
            real lanes[8] = {0}; \
            ptrdiff_t k = 0; \
            for (; k + 8 <= width; k += 8) { \
                TML_PLAIN_LOOP \
                for (int l = 0; l < 8; l++) lanes[l] += (a[k + l] - b[k + l]) * (a[k + l] - b[k + l]); \
            } \
            real halves[4]; \
            TML_PLAIN_LOOP \
            for (int l = 0; l < 4; l++) halves[l] = lanes[l] + lanes[l + 4]; \
            real sum = (halves[0] + halves[2]) + (halves[1] + halves[3]); \
            for (; k < width; k++) sum += (a[k] - b[k]) * (a[k] - b[k]); \
            out[p] = sum; \
        } \
    } \
    TML_DISPATCH_WIDE(pair_distances_##real, \
        (const real *rows, ptrdiff_t width, const ptrdiff_t *pairs, ptrdiff_t count, double *out), \
        (rows, width, pairs, count, out)) \
    /* `offsets` and `pulls` hold one row's active links, which are taken four at a time. */ \
    TML_INLINE void pair_forces_##real##_body( \
        const real *rows, ptrdiff_t width, const ptrdiff_t *starts, const ptrdiff_t *links, \
        const double *strengths, ptrdiff_t first, ptrdiff_t n_rows, ptrdiff_t *offsets, real *pulls, real *out) { \
        for (ptrdiff_t i = first; i < first + n_rows; i++, out += width) { \
            const real *own = rows + i * width; \
            ptrdiff_t count = 0; \
            for (ptrdiff_t link = starts[i]; link < starts[i + 1]; link++) { \
                offsets[count] = links[2 * link] * width; \
                const double strength = strengths[links[2 * link + 1]]; \
                pulls[count] = (real)strength; \
                count += strength != 0; \
            } \
            for (int spare = 0; spare < 3; spare++) offsets[count + spare] = i * width, pulls[count + spare] = 0; \
            for (ptrdiff_t k = 0; k < width; k++) out[k] = 0; \
            for (ptrdiff_t p = 0; p < count; p += 4) { \
                const real *a = rows + offsets[p], *b = rows + offsets[p + 1]; \
                const real *c = rows + offsets[p + 2], *d = rows + offsets[p + 3]; \
                const real on_a = pulls[p], on_b = pulls[p + 1], on_c = pulls[p + 2], on_d = pulls[p + 3]; \
                TML_PLAIN_LOOP \
                for (ptrdiff_t k = 0; k < width; k++) { \
                    const real x = own[k]; \
                    out[k] += on_a * (x - a[k]) + on_b * (x - b[k]) + on_c * (x - c[k]) + on_d * (x - d[k]); \
                } \
            } \
        } \
    } \
    TML_DISPATCH_WIDE(pair_forces_##real, \
        (const real *rows, ptrdiff_t width, const ptrdiff_t *starts, const ptrdiff_t *links, \
         const double *strengths, ptrdiff_t first, ptrdiff_t n_rows, ptrdiff_t *offsets, real *pulls, real *out), \
        (rows, width, starts, links, strengths, first, n_rows, offsets, pulls, out))

#if defined(TML_GNU_EXTENSIONS)
#define TML_PLAIN_LOOP _Pragma("omp simd")
#else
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
TML_DISPATCH_WIDE(hinge_slopes,
    (const double *distances, const double *signed_weights, const double *anchors, ptrdiff_t count,
     double margin, double smoothing, double *slopes, double *strengths, double *sums),
    (distances, signed_weights, anchors, count, margin, smoothing, slopes, strengths, sums))
