/* The vector loops of the softmax pass. */
#include "exp.h"

/* Turns a query's cosines into exp(sharpness (cosine - 1)), or 0 within its own group, and sums them. */
TML_INLINE void exponentiate_body(
    float *line, const int32_t *groups, ptrdiff_t n, int32_t own, float sharpness, double *total) {
    float sum = 0;
    _Pragma("omp simd reduction(+:sum)")
    for (ptrdiff_t j = 0; j < n; j++) {
        const float value = tml_expf(sharpness * line[j] - sharpness);
        line[j] = groups[j] == own ? 0 : value;
        sum += line[j];
    }
    *total += sum;
}
TML_DISPATCH(exponentiate,
    (float *line, const int32_t *groups, ptrdiff_t n, int32_t own, float sharpness, double *total),
    (line, groups, n, own, sharpness, total))
