/* What Cython cannot say: a vector of doubles as wide as the build's instruction level. */
#ifndef FASTMIX_SIMD_H
#define FASTMIX_SIMD_H

#include <stdint.h>

#if defined(__AVX512F__)
#define FM_LANES 8
#define FM_X86(op) _mm512_##op##_pd
#elif defined(__AVX2__)
#define FM_LANES 4
#define FM_X86(op) _mm256_##op##_pd
#elif defined(__SSE2__)
#define FM_LANES 2
#define FM_X86(op) _mm_##op##_pd
#else
#define FM_LANES 2
#endif

#ifdef FM_X86
#include <immintrin.h>
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define FM_REGISTERS 32
#else
#define FM_REGISTERS 16
#endif

#define FM_INLINE static inline __attribute__((always_inline))
#define FM_VECTOR __attribute__((vector_size(8 * FM_LANES), aligned(8), may_alias))
typedef double fm_vec FM_VECTOR;
typedef int64_t fm_ivec FM_VECTOR;
typedef float fm_floats __attribute__((vector_size(8 * FM_LANES), aligned(4), may_alias));

#define fm_bits(x) ((fm_ivec)(x))
#define fm_from_bits(x) ((fm_vec)(x))
#define fm_lane(x, i) ((x)[i])
/* Comparisons give -1 in the lanes where they hold, and 0 elsewhere. */
#define fm_less(a, b) ((fm_ivec)((a) < (b)))
#define fm_at_least(a, b) ((fm_ivec)((a) >= (b)))
#define fm_equal(a, b) ((fm_ivec)((a) == (b)))

FM_INLINE fm_vec fm_splat(double x) { return x - (fm_vec){0}; }

FM_INLINE fm_vec fm_where(fm_ivec mask, fm_vec a, fm_vec b) {
    return (fm_vec)((mask & (fm_ivec)a) | (~mask & (fm_ivec)b));
}

FM_INLINE fm_vec fm_abs(fm_vec x) { return (fm_vec)((fm_ivec)x & INT64_MAX); }

/* max and min return b where either is NaN. */
#ifdef FM_X86
#define fm_max FM_X86(max)
#define fm_min FM_X86(min)
#define fm_sqrt FM_X86(sqrt)
#else
FM_INLINE fm_vec fm_max(fm_vec a, fm_vec b) { return fm_where(fm_less(b, a), a, b); }
FM_INLINE fm_vec fm_min(fm_vec a, fm_vec b) { return fm_where(fm_less(a, b), a, b); }
FM_INLINE fm_vec fm_sqrt(fm_vec x) { return (fm_vec){__builtin_sqrt(x[0]), __builtin_sqrt(x[1])}; }
#endif

/* a b + c, rounded the same way wherever the compiler puts it. */
#if defined(__FMA__)
#define fm_fma FM_X86(fmadd)
#elif defined(__aarch64__)
FM_INLINE fm_vec fm_fma(fm_vec a, fm_vec b, fm_vec c) {
    return (fm_vec){__builtin_fma(a[0], b[0], c[0]), __builtin_fma(a[1], b[1], c[1])};
}
#else
#define fm_fma(a, b, c) ((a) * (b) + (c))
#endif

/* Bit i is set where lane i of a is at least that of b. */
FM_INLINE unsigned fm_lanes_at_least(fm_vec a, fm_vec b) {
#if FM_LANES == 8
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
#elif defined(FM_X86)
    return FM_X86(movemask)((fm_vec)(a >= b));
#else
    return (a[0] >= b[0]) | (a[1] >= b[1]) << 1;
#endif
}

/* Single precision only ever bounds a result that is then found in double. */
FM_INLINE fm_floats fm_splat_floats(float x) { return x - (fm_floats){0}; }

FM_INLINE fm_floats fm_one_if_not_zero(fm_floats x) {
    return (fm_floats)((x != 0) & (__typeof__(x != 0))fm_splat_floats(1));
}

FM_INLINE unsigned fm_floats_at_least(fm_floats a, fm_floats b) {
#if FM_LANES == 8
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#elif FM_LANES == 4
    return _mm256_movemask_ps((fm_floats)(a >= b));
#else
    return (a[0] >= b[0]) | (a[1] >= b[1]) << 1 | (a[2] >= b[2]) << 2 | (a[3] >= b[3]) << 3;
#endif
}

FM_INLINE double fm_sum(fm_vec x) {
#if FM_LANES == 8
    return _mm512_reduce_add_pd(x);
#elif FM_LANES == 4
    __m128d half = _mm256_castpd256_pd128(x) + _mm256_extractf128_pd(x, 1);
    return half[0] + half[1];
#else
    return x[0] + x[1];
#endif
}

/* out[i] += the sum of the lanes of x[i], for FM_REGISTERS / 8 vectors. */
FM_INLINE void fm_add_totals(double *out, const fm_vec *x) {
#if FM_LANES == 8
    __m512d low = _mm512_unpacklo_pd(x[0], x[1]) + _mm512_unpackhi_pd(x[0], x[1]);
    __m512d high = _mm512_unpacklo_pd(x[2], x[3]) + _mm512_unpackhi_pd(x[2], x[3]);
    __m512d both = _mm512_shuffle_f64x2(low, high, 0x88) + _mm512_shuffle_f64x2(low, high, 0xdd);
    both = _mm512_shuffle_f64x2(both, both, 0xd8);
    __m256d sums = _mm512_castpd512_pd256(both) + _mm512_extractf64x4_pd(both, 1);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + sums);
#else
    for (int i = 0; i < FM_REGISTERS / 8; i++) out[i] += fm_sum(x[i]);
#endif
}

/* Swaps lane j of x[i] with lane i of x[j], for FM_LANES vectors. */
FM_INLINE void fm_transpose(fm_vec *x) {
    fm_vec t[FM_LANES];
#ifdef FM_X86
    for (int i = 0; i < FM_LANES; i += 2)
        t[i] = FM_X86(unpacklo)(x[i], x[i + 1]), t[i + 1] = FM_X86(unpackhi)(x[i], x[i + 1]);
#else
    t[0] = (fm_vec){x[0][0], x[1][0]}, t[1] = (fm_vec){x[0][1], x[1][1]};
#endif
#if FM_LANES == 8
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 4; i++) {
            fm_vec a = t[i % 2 + i / 2 * 4], b = t[i % 2 + i / 2 * 4 + 2];
            x[i] = _mm512_shuffle_f64x2(a, b, 0x88), x[i + 4] = _mm512_shuffle_f64x2(a, b, 0xdd);
        }
        for (int i = 0; i < 8; i++) t[i] = x[i];
    }
#elif FM_LANES == 4
    for (int i = 0; i < 2; i++) {
        x[i] = _mm256_permute2f128_pd(t[i], t[i + 2], 0x20);
        x[i + 2] = _mm256_permute2f128_pd(t[i], t[i + 2], 0x31);
    }
#else
    x[0] = t[0], x[1] = t[1];
#endif
}

#define FM_LN2_HIGH 0x1.62e42feep-1 /* ends in zeros, so its multiples are exact */
#define FM_LN2_LOW 0x1.a39ef35793c76p-33
#define FM_ROUNDER 0x1.8p52 /* adding it leaves the nearest integer in the low bits */

/* exp(x) for x <= 709; 0 below -708, where the result would be subnormal. */
FM_INLINE fm_vec fm_exp(fm_vec x) {
    fm_vec shifted = x * 0x1.71547652b82fep0 + FM_ROUNDER, k = shifted - FM_ROUNDER;
    fm_vec r = x - k * FM_LN2_HIGH - k * FM_LN2_LOW, r2 = r * r;
    /* Taylor's series on |r| <= log(2) / 2, as two chains that can run side by side. */
    fm_vec even = r2 * (1. / 479001600) + 1. / 3628800;
    fm_vec odd = r2 * (1. / 6227020800) + 1. / 39916800;
    even = even * r2 + 1. / 40320, odd = odd * r2 + 1. / 362880;
    even = even * r2 + 1. / 720, odd = odd * r2 + 1. / 5040;
    even = even * r2 + 1. / 24, odd = odd * r2 + 1. / 120;
    even = even * r2 + 1. / 2, odd = odd * r2 + 1. / 6;
    fm_vec series = 1. + (r + r2 * (even + r * odd));
    fm_vec power = (fm_vec)((((fm_ivec)shifted + 1023) & 2047) << 52);
    return fm_where(fm_less(x, fm_splat(-708)), fm_splat(0), series * power);
}

/* log(x) for positive, normal x; NaN for NaN and infinity. */
FM_INLINE fm_vec fm_log(fm_vec x) {
    /* x = 2^k m, with m between sqrt(1/2) and sqrt(2). */
    fm_ivec k = ((fm_ivec)x - (fm_ivec)fm_splat(0x1.6a09e667f3bcdp-1)) >> 52;
    fm_vec m = (fm_vec)((fm_ivec)x - k * (INT64_C(1) << 52));
    fm_vec exponent = (fm_vec)(k + (fm_ivec)fm_splat(FM_ROUNDER)) - FM_ROUNDER;
    /* log(m) = 2 atanh(s) = f - s (f - series), with f = m - 1 and s = f / (m + 1). */
    fm_vec f = m - 1., s = f / (m + 1.), s2 = s * s, s4 = s2 * s2;
    fm_vec even = s4 * (2. / 19) + 2. / 15, odd = s4 * (2. / 21) + 2. / 17;
    even = even * s4 + 2. / 11, odd = odd * s4 + 2. / 13;
    even = even * s4 + 2. / 7, odd = odd * s4 + 2. / 9;
    even = even * s4 + 2. / 3, odd = odd * s4 + 2. / 5;
    fm_vec series = s2 * (even + s2 * odd);
    return exponent * FM_LN2_HIGH + (f - (s * (f - series) - exponent * FM_LN2_LOW)) + (x - x);
}

#endif
