/* The vector loops around the softmax pass. Each does in one visit to a row what NumPy does in several. */
#include <math.h>

#include "simd.h"

/* `print` is the rounded unit row's product with `key`. */
TML_INLINE void round_unit_body(const double *row, const double *key, ptrdiff_t n, float *out, double *print) {
    double squares = 0, sum = 0;
    _Pragma("omp simd reduction(+:squares)")
    for (ptrdiff_t j = 0; j < n; j++) squares += row[j] * row[j];
    const double inverse = squares > 0 ? 1 / sqrt(squares) : 0;
    _Pragma("omp simd reduction(+:sum)")
    for (ptrdiff_t j = 0; j < n; j++) {
        const float value = (float)(row[j] * inverse);
        out[j] = value;
        sum += value * key[j];
    }
    *print = sum;
}
TML_DISPATCH(round_unit, (const double *row, const double *key, ptrdiff_t n, float *out, double *print),
    (row, key, n, out, print))

TML_INLINE void add_and_scale_body(float *row, const float *other, float keep, ptrdiff_t n, float *inverse) {
    float squares = 0;
    _Pragma("omp simd reduction(+:squares)")
    for (ptrdiff_t j = 0; j < n; j++) {
        row[j] += keep * other[j];
        squares += row[j] * row[j];
    }
    const float scale = squares > 1e-20f ? 1 / sqrtf(squares) : 0;
    _Pragma("omp simd")
    for (ptrdiff_t j = 0; j < n; j++) row[j] *= scale;
    *inverse = scale;
}
TML_DISPATCH(add_and_scale, (float *row, const float *other, float keep, ptrdiff_t n, float *inverse),
    (row, other, keep, n, inverse))

TML_INLINE void across_body(float *pull, const float *unit, float inverse, ptrdiff_t n) {
    float along = 0;
    _Pragma("omp simd reduction(+:along)")
    for (ptrdiff_t j = 0; j < n; j++) along += pull[j] * unit[j];
    _Pragma("omp simd")
    for (ptrdiff_t j = 0; j < n; j++) pull[j] = inverse * (pull[j] - along * unit[j]);
}
TML_DISPATCH(across, (float *pull, const float *unit, float inverse, ptrdiff_t n), (pull, unit, inverse, n))

/* `old` and `next` each hold n weights, then their velocities, then their averages. */
TML_INLINE void move_body(
    const float *old, const float *gradient, ptrdiff_t n, float rate, float momentum, float novelty, float *next) {
    _Pragma("omp simd")
    for (ptrdiff_t j = 0; j < n; j++) {
        float velocity = momentum * old[n + j] + rate * gradient[j];
        velocity = fabsf(velocity) > 1e-20f ? velocity : 0; /* A fading one would turn subnormal, and slow. */
        const float weight = old[j] - velocity;
        next[j] = weight;
        next[n + j] = velocity;
        next[2 * n + j] = old[2 * n + j] + novelty * (weight - old[2 * n + j]);
    }
}
TML_DISPATCH(move,
    (const float *old, const float *gradient, ptrdiff_t n, float rate, float momentum, float novelty, float *next),
    (old, gradient, n, rate, momentum, novelty, next))
