/* The vector loop of the classifier's rules. */
#include "simd.h"

/* One reference against n queries. `line` holds -2 times their products, and is left holding the kernel
 * unless `falloff` is 0. */
TML_INLINE void meet_body(
    double *line, const double *norms, double norm, double falloff, ptrdiff_t n, double *nearest) {
    _Pragma("omp simd")
    for (ptrdiff_t i = 0; i < n; i++) {
        double squared = line[i] + norms[i] + norm;
        squared = squared > 0 ? squared : 0;
        nearest[i] = squared < nearest[i] ? squared : nearest[i];
        line[i] = squared;
    }
    if (falloff == 0) return;
    _Pragma("omp simd")
    for (ptrdiff_t i = 0; i < n; i++) line[i] = 1 / (1 + falloff * line[i]);
}
TML_DISPATCH(meet,
    (double *line, const double *norms, double norm, double falloff, ptrdiff_t n, double *nearest),
    (line, norms, norm, falloff, n, nearest))
