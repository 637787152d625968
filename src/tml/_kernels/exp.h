/* An exponential without branches or tables, so that a loop under `omp simd` can inline and vectorise it. */
#ifndef TML_EXP_H
#define TML_EXP_H

#include <math.h>

#include "simd.h"

/* e^x to a relative 3e-7, with x clamped to [low, high]. */
TML_INLINE float tml_expf_within(float x, float low, float high) {
    x = x > low ? x : low;
    x = x < high ? x : high;
    /* x = k ln 2 + r. The biased exponent is positive, so the cast rounds it down. */
    const int32_t biased = (int32_t)(x * 1.44269504f + 127.5f);
    const float k = (float)(biased - 127);
    /* ln 2 in two parts, the first so short that k times it is exact. */
    const float r = (x - k * 0.693359375f) + k * 2.12194440e-4f;
    const float tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
    const union { int32_t bits; float value; } power = {biased << 23};
    return power.value * (1 + r * (1 + r * (0.5f + r * tail)));
}

/* The widest range in which the result is finite and never subnormal. */
TML_INLINE float tml_expf(float x) { return tml_expf_within(x, -87.0f, 88.0f); }

/* e^x to a relative 1e-14 for x <= 0, with x clamped at -60 so that no product of two is subnormal. */
TML_INLINE double tml_exp_of_negative(double x) {
    x = x > -60 ? x : -60;
    /* Adding 2^52 rounds to a whole number, which lands in the low bits. */
    union { double value; uint64_t bits; } power = {x * 1.4426950408889634 + (1023 + 0x1p52)};
    const double k = power.value - (1023 + 0x1p52);
    const double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10;
    const double tail = 1.0 / 5040 + r * (1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800 + r * (1.0 / 39916800))));
    const double middle = 1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * tail)));
    power.bits <<= 52;
    return power.value * (1 + r * (1 + r * (0.5 + r * middle)));
}

#endif
