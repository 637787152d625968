/* The vector loop of the softmax pass. */
#include "exp.h"

/* A tile has a row for each of m candidates and a column for each of n queries. Its cosines become
 * exp(sharpness (cosine - 1)), or 0 within a group, and each column is added to `sums`. */
TML_INLINE void exponentiate_body(
    float *tile, const int32_t *candidate_groups, ptrdiff_t m, const int32_t *query_groups, ptrdiff_t n,
    float sharpness, float *sums) {
    for (ptrdiff_t i = 0; i < m; i++, tile += n) {
        const int32_t group = candidate_groups[i];
        _Pragma("omp simd")
        for (ptrdiff_t j = 0; j < n; j++) {
            float value = tml_expf(sharpness * tile[j] - sharpness);
            value = query_groups[j] == group ? 0 : value;
            tile[j] = value;
            sums[j] += value;
        }
    }
}
TML_DISPATCH_WIDE(exponentiate,
    (float *tile, const int32_t *candidate_groups, ptrdiff_t m, const int32_t *query_groups, ptrdiff_t n,
     float sharpness, float *sums),
    (tile, candidate_groups, m, query_groups, n, sharpness, sums))
