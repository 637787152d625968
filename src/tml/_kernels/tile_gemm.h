/* c = alpha a b + beta c for tiles that are in the cache already, on AVX2.
 *
 * There OpenBLAS clears c and copies both operands on every call, which costs a thin product half of its time.
 * This reads a in place, and copies b a strip at a time. On AVX-512, OpenBLAS has such a path of its own.
 * Entry (i, l) of a is a[i * a_row + l * a_column]. */
#ifndef TML_TILE_GEMM_H
#define TML_TILE_GEMM_H

#include "simd.h"

#define TML_GEMM_PARAMETERS(real) \
    ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, real alpha, const real *a, ptrdiff_t a_row, ptrdiff_t a_column, \
    const real *b, ptrdiff_t b_row, real beta, real *c, ptrdiff_t c_row

#if defined(TML_X86_VECTORS)
#include <immintrin.h>

#define TML_AVX2 __attribute__((target("avx2,fma")))
#define TML_UNROLLED _Pragma("GCC unroll 4")
#define TML_DEPTH 256 /* Rows of a strip, which then fills most of the first cache. */

static inline int has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

/* patch: up to 4 rows by 3 vectors of c, summed in registers. strip: all rows, for one strip of b. */
#define TML_TILE_GEMM(real, vector, lanes, kind) \
    TML_AVX2 TML_INLINE void patch_##real( \
        int rows, int vectors, ptrdiff_t n, ptrdiff_t k, const real *a, ptrdiff_t a_row, ptrdiff_t a_column, \
        const vector *strip, real beta, real *c, ptrdiff_t c_row) { \
        vector sums[4][3]; \
        TML_UNROLLED for (int i = 0; i < rows; i++) \
            TML_UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = _mm256_setzero_##kind(); \
        for (ptrdiff_t l = 0; l < k; l++, a += a_column, strip += 3) \
            TML_UNROLLED for (int i = 0; i < rows; i++) { \
                vector entry = _mm256_set1_##kind(a[i * a_row]); \
                TML_UNROLLED for (int j = 0; j < vectors; j++) \
                    sums[i][j] = _mm256_fmadd_##kind(entry, strip[j], sums[i][j]); \
            } \
        TML_UNROLLED for (int i = 0; i < rows; i++) \
            TML_UNROLLED for (int j = 0; j < vectors; j++) { \
                real *out = c + i * c_row + j * lanes, last[lanes]; \
                if (j + 1 < vectors || n == vectors * lanes) { \
                    if (beta) sums[i][j] += beta * _mm256_loadu_##kind(out); \
                    _mm256_storeu_##kind(out, sums[i][j]); \
                } else { \
                    _mm256_storeu_##kind(last, sums[i][j]); \
                    for (int e = 0; e < n - j * lanes; e++) out[e] = beta ? last[e] + beta * out[e] : last[e]; \
                } \
            } \
    } \
    TML_AVX2 TML_INLINE void strip_##real( \
        int vectors, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const real *a, ptrdiff_t a_row, ptrdiff_t a_column, \
        const vector *strip, real beta, real *c, ptrdiff_t c_row) { \
        for (; m >= 4; m -= 4, a += 4 * a_row, c += 4 * c_row) \
            patch_##real(4, vectors, n, k, a, a_row, a_column, strip, beta, c, c_row); \
        for (; m > 0; m--, a += a_row, c += c_row) \
            patch_##real(1, vectors, n, k, a, a_row, a_column, strip, beta, c, c_row); \
    } \
    TML_AVX2 static void tile_gemm_##real(TML_GEMM_PARAMETERS(real)) { \
        vector strip[3 * TML_DEPTH]; \
        for (ptrdiff_t top = 0; top < k; top += TML_DEPTH, a += TML_DEPTH * a_column, beta = 1) \
            for (ptrdiff_t left = 0, width; left < n; left += width) { \
                ptrdiff_t depth = k - top < TML_DEPTH ? k - top : TML_DEPTH; \
                /* Two and two vectors are faster than three and one. */ \
                width = n - left <= 3 * lanes ? n - left : n - left <= 4 * lanes ? 2 * lanes : 3 * lanes; \
                for (ptrdiff_t l = 0; l < depth; l++) { \
                    const real *from = b + (top + l) * b_row + left; \
                    for (int j = 0; j < 3; j++) \
                        if ((j + 1) * lanes <= width) { \
                            strip[3 * l + j] = alpha * _mm256_loadu_##kind(from + j * lanes); \
                        } else { \
                            strip[3 * l + j] = _mm256_setzero_##kind(); \
                            for (int e = j * lanes; e < (j + 1) * lanes && e < width; e++) \
                                ((real *)strip)[3 * l * lanes + e] = alpha * from[e]; \
                        } \
                } \
                if (width > 2 * lanes) \
                    strip_##real(3, m, width, depth, a, a_row, a_column, strip, beta, c + left, c_row); \
                else if (width > lanes) \
                    strip_##real(2, m, width, depth, a, a_row, a_column, strip, beta, c + left, c_row); \
                else \
                    strip_##real(1, m, width, depth, a, a_row, a_column, strip, beta, c + left, c_row); \
            } \
    }
#else
static inline int has_avx2(void) { return 0; }
#define TML_TILE_GEMM(real, vector, lanes, kind) static inline void tile_gemm_##real(TML_GEMM_PARAMETERS(real)) {}
#endif

TML_TILE_GEMM(double, __m256d, 4, pd)
TML_TILE_GEMM(float, __m256, 8, ps)

#endif
