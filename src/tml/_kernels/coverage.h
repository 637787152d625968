/* The vector loop of the choice of rows to label. */
#include "exp.h"

/* One candidate against n rows. `line` holds -2 times their products. */
TML_INLINE void add_gain_body(
    const float *line, const float *norms, float norm, float sharpness, const float *covered, ptrdiff_t n,
    double *gain) {
    float sum = 0;
    _Pragma("omp simd reduction(+:sum)")
    for (ptrdiff_t i = 0; i < n; i++) {
        const float excess = tml_expf(-sharpness * (line[i] + norms[i] + norm)) - covered[i];
        sum += excess > 0 ? excess : 0;
    }
    *gain += sum;
}
TML_DISPATCH_WIDE(add_gain,
    (const float *line, const float *norms, float norm, float sharpness, const float *covered, ptrdiff_t n,
     double *gain),
    (line, norms, norm, sharpness, covered, n, gain))
