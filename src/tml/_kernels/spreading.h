/* One row of a step of label spreading. */
#include "simd.h"

/* out = anchor + Σ weights[e] scores[ends[e]]. Eight classes at a time stay in registers over all edges. */
TML_INLINE void walk_rows_body(
    const int64_t *starts, const int64_t *ends, const double *weights, const double *scores,
    const double *anchors, ptrdiff_t n_rows, ptrdiff_t width, double *out) {
    for (ptrdiff_t i = 0; i < n_rows; i++)
        for (ptrdiff_t left = 0; left < width; left += 8) {
            double sums[8];
            for (int c = 0; c < 8; c++) sums[c] = anchors[i * width + left + c];
            for (int64_t edge = starts[i]; edge < starts[i + 1]; edge++) {
                const double *other = scores + ends[edge] * width + left, weight = weights[edge];
                _Pragma("omp simd")
                for (int c = 0; c < 8; c++) sums[c] += weight * other[c];
            }
            for (int c = 0; c < 8; c++) out[i * width + left + c] = sums[c];
        }
}
TML_DISPATCH(walk_rows,
    (const int64_t *starts, const int64_t *ends, const double *weights, const double *scores,
     const double *anchors, ptrdiff_t n_rows, ptrdiff_t width, double *out),
    (starts, ends, weights, scores, anchors, n_rows, width, out))
