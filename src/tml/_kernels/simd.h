/* Compiles a loop twice, plain and for AVX2, and picks one when it is called.
 *
 *   TML_INLINE void scale_body(double *x, ptrdiff_t n) { ... }
 *   TML_DISPATCH(scale, (double *x, ptrdiff_t n), (x, n))
 */
#ifndef TML_SIMD_H
#define TML_SIMD_H

#include <stddef.h>
#include <stdint.h>

/* TML_PLAIN_LOOPS leaves out every extension of C, as MSVC must, so that any machine can test that code. */
#if defined(__GNUC__) && !defined(TML_PLAIN_LOOPS)
#define TML_GNU_EXTENSIONS
#if defined(__x86_64__) && !defined(_MSC_VER)
#define TML_X86_VECTORS
#endif
#endif

#if defined(TML_GNU_EXTENSIONS)
#define TML_INLINE static inline __attribute__((always_inline))
#else
#define TML_INLINE static inline
#endif

#if defined(TML_X86_VECTORS)
#define TML_DISPATCH(name, parameters, arguments) \
    __attribute__((target("avx2,fma"))) static void name##_avx2 parameters { name##_body arguments; } \
    static inline void name parameters { \
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) name##_avx2 arguments; \
        else name##_body arguments; \
    }
/* The same with a third copy for AVX-512, which pays in a loop of much arithmetic and little memory. */
#define TML_DISPATCH_WIDE(name, parameters, arguments) \
    __attribute__((target("avx2,fma"))) static void name##_avx2 parameters { name##_body arguments; } \
    __attribute__((target("avx512f,fma"))) static void name##_avx512 parameters { name##_body arguments; } \
    static inline void name parameters { \
        if (__builtin_cpu_supports("avx512f")) name##_avx512 arguments; \
        else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) name##_avx2 arguments; \
        else name##_body arguments; \
    }
#else
#define TML_DISPATCH_WIDE TML_DISPATCH
#define TML_DISPATCH(name, parameters, arguments) \
    static inline void name parameters { name##_body arguments; }
#endif

#endif
