/* The vector loop of the classifier's kernel regression. */
#include "simd.h"

/* `line` holds one row's inner products with n others, and is left holding the kernel. `sides` is 1 for a
 * source row and 0 for a target row. */
#define TML_KERNEL_LINE(real) \
    TML_INLINE void kernel_line_##real##_body( \
        real *line, ptrdiff_t n, real norm, real side, const real *norms, const real *sides, real falloff, \
        real correlation) { \
        _Pragma("omp simd") \
        for (ptrdiff_t j = 0; j < n; j++) { \
            const real squared = norm + norms[j] - 2 * line[j]; \
            line[j] = (sides[j] == side ? 1 : correlation) / (1 + falloff * (squared > 0 ? squared : 0)); \
        } \
    } \
    TML_DISPATCH(kernel_line_##real, \
        (real *line, ptrdiff_t n, real norm, real side, const real *norms, const real *sides, real falloff, \
         real correlation), \
        (line, n, norm, side, norms, sides, falloff, correlation))

TML_KERNEL_LINE(double)
TML_KERNEL_LINE(float)
