/* The vector loop of the softmax pass. */
#include "exp.h"

/* Exponents are clamped to this, so that float32 neither overflows nor turns subnormal. */
#define TML_LARGEST_EXPONENT 30.0f

/* A tile has a row for each of m candidates and a column for each of n queries. Its cosines become
 * exp(sharpness (cosine - the query's shift)), or 0 between equal rows, and each column is added to `sums`. */
TML_INLINE void exponentiate_body(
    float *tile, const int32_t *candidate_ids, ptrdiff_t m, const int32_t *query_ids, const float *shifts,
    ptrdiff_t n, float sharpness, float *sums) {
    for (ptrdiff_t i = 0; i < m; i++, tile += n) {
        const int32_t id = candidate_ids[i];
        _Pragma("omp simd")
        for (ptrdiff_t j = 0; j < n; j++) {
            const float exponent = sharpness * (tile[j] - shifts[j]);
            float value = tml_expf_within(exponent, -TML_LARGEST_EXPONENT, TML_LARGEST_EXPONENT);
            value = query_ids[j] == id ? 0 : value;
            tile[j] = value;
            sums[j] += value;
        }
    }
}
TML_DISPATCH_WIDE(exponentiate,
    (float *tile, const int32_t *candidate_ids, ptrdiff_t m, const int32_t *query_ids, const float *shifts,
     ptrdiff_t n, float sharpness, float *sums),
    (tile, candidate_ids, m, query_ids, shifts, n, sharpness, sums))
