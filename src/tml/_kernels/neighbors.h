/* The vector loops of the neighbour search. */
#include "simd.h"

#define TML_GROUP 32

static const uint32_t tml_bits[TML_GROUP] = {
    1u << 0,  1u << 1,  1u << 2,  1u << 3,  1u << 4,  1u << 5,  1u << 6,  1u << 7,
    1u << 8,  1u << 9,  1u << 10, 1u << 11, 1u << 12, 1u << 13, 1u << 14, 1u << 15,
    1u << 16, 1u << 17, 1u << 18, 1u << 19, 1u << 20, 1u << 21, 1u << 22, 1u << 23,
    1u << 24, 1u << 25, 1u << 26, 1u << 27, 1u << 28, 1u << 29, 1u << 30, 1u << 31,
};

static inline int lowest_bit(uint32_t mask) {
#if defined(TML_GNU_EXTENSIONS)
    return __builtin_ctz(mask);
#else
    int position = 0;
    while (!(mask >> position & 1)) position++;
    return position;
#endif
}

TML_INLINE void squared_distance_body(const double *a, const double *b, ptrdiff_t d, double *result) {
    double lanes[16], sum = 0;
    ptrdiff_t j = 0;
    if (d >= 16) {
        _Pragma("omp simd")
        for (int l = 0; l < 16; l++) lanes[l] = (a[l] - b[l]) * (a[l] - b[l]);
        for (j = 16; j + 16 <= d; j += 16) {
            _Pragma("omp simd")
            for (int l = 0; l < 16; l++) lanes[l] += (a[j + l] - b[j + l]) * (a[j + l] - b[j + l]);
        }
        for (int l = 0; l < 4; l++) sum += (lanes[l] + lanes[l + 4]) + (lanes[l + 8] + lanes[l + 12]);
    }
    for (; j < d; j++) sum += (a[j] - b[j]) * (a[j] - b[j]);
    *result = sum;
}
TML_DISPATCH(squared_distance, (const double *a, const double *b, ptrdiff_t d, double *result), (a, b, d, result))

/* The same for sparse rows with rising columns. Each square joins the lane that it would there, so that the
 * sums, and hence the ties, are equal to the last bit. */
TML_INLINE void sparse_squared_distance_body(
    const int64_t *a_columns, const double *a, ptrdiff_t a_size,
    const int64_t *b_columns, const double *b, ptrdiff_t b_size, ptrdiff_t d, double *result) {
    double lanes[16] = {0}, tail[16] = {0}, sum = 0;
    for (ptrdiff_t p = 0, q = 0; p < a_size || q < b_size;) {
        int64_t first = p < a_size ? a_columns[p] : d, second = q < b_size ? b_columns[q] : d;
        int64_t j = first < second ? first : second;
        double difference = (first == j ? a[p++] : 0) - (second == j ? b[q++] : 0);
        if (j < d - d % 16) lanes[j & 15] += difference * difference;
        else tail[j & 15] = difference;
    }
    for (int l = 0; l < 4; l++) sum += (lanes[l] + lanes[l + 4]) + (lanes[l + 8] + lanes[l + 12]);
    for (int l = 0; l < d % 16; l++) sum += tail[l] * tail[l];
    *result = sum;
}
TML_DISPATCH(sparse_squared_distance,
    (const int64_t *a_columns, const double *a, ptrdiff_t a_size,
     const int64_t *b_columns, const double *b, ptrdiff_t b_size, ptrdiff_t d, double *result),
    (a_columns, a, a_size, b_columns, b, b_size, d, result))

/* place: out = (row - centre) * scale, and its squared length.
 * screen: one bit for each column whose bound is within the reach of the row or of the column. A NaN passes.
 * Each column's norm, code and two reaches are `stride` apart. It reads whole groups, so buffers are padded. */
#define TML_NEIGHBOR_LOOPS(real, word) \
    TML_INLINE void place_##real##_body( \
        const double *row, const double *centre, double scale, ptrdiff_t d, real *out, double *norm) { \
        double sum = 0; \
        _Pragma("omp simd reduction(+:sum)") \
        for (ptrdiff_t j = 0; j < d; j++) { \
            double value = (row[j] - centre[j]) * scale; \
            out[j] = (real)value; \
            sum += value * value; \
        } \
        *norm = sum; \
    } \
    TML_DISPATCH(place_##real, \
        (const double *row, const double *centre, double scale, ptrdiff_t d, real *out, double *norm), \
        (row, centre, scale, d, out, norm)) \
    \
    TML_INLINE void screen_##real##_body( \
        const real *products, const real *row, const real *columns, ptrdiff_t stride, ptrdiff_t n_groups, \
        int by_class, uint32_t *masks) { \
        const real norm = row[0], code = row[stride], own = row[2 * stride], other = row[3 * stride]; \
        for (ptrdiff_t g = 0; g < n_groups; g++, products += TML_GROUP, columns += TML_GROUP) { \
            word mask = 0; \
            if (by_class) { \
                _Pragma("omp simd reduction(|:mask)") \
                for (int j = 0; j < TML_GROUP; j++) { \
                    real a = columns[2 * stride + j], b = columns[3 * stride + j]; \
                    a = a > own ? a : own; \
                    b = b > other ? b : other; \
                    real reach = columns[stride + j] == code ? a : b; \
                    mask |= tml_bits[j] & -(word)!(products[j] + columns[j] + norm > reach); \
                } \
            } else { \
                _Pragma("omp simd reduction(|:mask)") \
                for (int j = 0; j < TML_GROUP; j++) { \
                    real a = columns[2 * stride + j], reach = a > own ? a : own; \
                    mask |= tml_bits[j] & -(word)!(products[j] + columns[j] + norm > reach); \
                } \
            } \
            masks[g] = (uint32_t)mask; \
        } \
    } \
    TML_DISPATCH(screen_##real, \
        (const real *products, const real *row, const real *columns, ptrdiff_t stride, ptrdiff_t n_groups, \
         int by_class, uint32_t *masks), \
        (products, row, columns, stride, n_groups, by_class, masks))

TML_NEIGHBOR_LOOPS(double, uint64_t)
TML_NEIGHBOR_LOOPS(float, uint32_t)
