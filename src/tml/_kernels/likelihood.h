/* The vector loops of the held-out likelihoods. */
#include "exp.h"

#define TML_LANES 96

/* How many of the values lie below each one. */
TML_INLINE void count_below(const float *values, ptrdiff_t n, int32_t *counts) {
    for (ptrdiff_t i = 0; i < n; i++) counts[i] = 0;
    for (ptrdiff_t j = 0; j < n; j++) {
        const float other = values[j];
        _Pragma("omp simd")
        for (ptrdiff_t i = 0; i < n; i++) counts[i] += other < values[i];
    }
}

/* A value that at least k of the n values do not pass, for k <= min(n, TML_LANES), and few more do not.
 * It is the k-th least of the minima of every TML_LANES-th value. NaN counts as infinite. */
TML_INLINE void selection_bound_body(const float *values, ptrdiff_t n, ptrdiff_t k, float *bound) {
    float minima[TML_LANES], largest = -INFINITY;
    int32_t counts[TML_LANES];
    for (int l = 0; l < TML_LANES; l++) minima[l] = INFINITY;
    for (ptrdiff_t first = 0; first < n; first += TML_LANES) {
        const ptrdiff_t length = n - first < TML_LANES ? n - first : TML_LANES;
        _Pragma("omp simd")
        for (ptrdiff_t l = 0; l < length; l++) minima[l] = values[first + l] < minima[l] ? values[first + l] : minima[l];
    }
    count_below(minima, TML_LANES, counts);
    for (int l = 0; l < TML_LANES; l++) {
        const float candidate = counts[l] < k ? minima[l] : -INFINITY;
        largest = candidate > largest ? candidate : largest;
    }
    *bound = largest;
}
TML_DISPATCH(selection_bound, (const float *values, ptrdiff_t n, ptrdiff_t k, float *bound), (values, n, k, bound))

TML_INLINE void ranks_of_body(const float *values, ptrdiff_t n, int32_t *counts) { count_below(values, n, counts); }
TML_DISPATCH(ranks_of, (const float *values, ptrdiff_t n, int32_t *counts), (values, n, counts))

/* For each sharpness s, the share of the votes exp(-s (distance - distances[0])) that `same` marks with 1. */
TML_INLINE void right_shares_body(
    const float *distances, const float *same, ptrdiff_t n, const float *sharpness, ptrdiff_t count, float *out) {
    const float least = distances[0];
    for (ptrdiff_t s = 0; s < count; s++) {
        float total = 0, right = 0;
        _Pragma("omp simd reduction(+:total, right)")
        for (ptrdiff_t j = 0; j < n; j++) {
            const float vote = tml_expf_within(sharpness[s] * (least - distances[j]), -60.0f, 0.0f);
            total += vote;
            right += vote * same[j];
        }
        out[s] = right / total;
    }
}
TML_DISPATCH(right_shares,
    (const float *distances, const float *same, ptrdiff_t n, const float *sharpness, ptrdiff_t count, float *out),
    (distances, same, n, sharpness, count, out))

/* Overwrites each column of the (height, width) table with exp(entry - the column's largest), and gives
 * those largest entries and the columns' new sums. */
TML_INLINE void exponentiate_columns_body(
    double *table, ptrdiff_t height, ptrdiff_t width, double *largest, double *sums) {
    for (ptrdiff_t j = 0; j < width; j++) largest[j] = table[j], sums[j] = 0;
    for (const double *line = table + width; line < table + height * width; line += width) {
        _Pragma("omp simd")
        for (ptrdiff_t j = 0; j < width; j++) largest[j] = line[j] > largest[j] ? line[j] : largest[j];
    }
    for (double *line = table; line < table + height * width; line += width) {
        _Pragma("omp simd")
        for (ptrdiff_t j = 0; j < width; j++) {
            line[j] = tml_exp_of_negative(line[j] - largest[j]);
            sums[j] += line[j];
        }
    }
}
TML_DISPATCH(exponentiate_columns,
    (double *table, ptrdiff_t height, ptrdiff_t width, double *largest, double *sums),
    (table, height, width, largest, sums))
