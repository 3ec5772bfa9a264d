// The elementary functions of docs/specification.md. They have no branches, so loops over them vectorise.
#pragma once

#include "inline.h"

namespace tapelaws {

using Word = unsigned long long;

#ifdef __CUDACC__
TAPELAWS_INLINE Word word_of(double x) { return __double_as_longlong(x); }
TAPELAWS_INLINE double double_of(Word word) { return __longlong_as_double(word); }
TAPELAWS_INLINE float exact_sqrt(float x) { return __fsqrt_rn(x); }
TAPELAWS_INLINE double exact_sqrt(double x) { return __dsqrt_rn(x); }
#else
TAPELAWS_INLINE float exact_sqrt(float x) { return __builtin_sqrtf(x); }
TAPELAWS_INLINE double exact_sqrt(double x) { return __builtin_sqrt(x); }
TAPELAWS_INLINE Word word_of(double x) {
  Word word;
  __builtin_memcpy(&word, &x, sizeof word);
  return word;
}
TAPELAWS_INLINE double double_of(Word word) {
  double x;
  __builtin_memcpy(&x, &word, sizeof x);
  return x;
}
#endif

constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr double kLog2E = 0x1.71547652b82fep0;
constexpr Word kInfinityWord = 0x7ff0000000000000;
constexpr Word kNanWord = 0x7ff8000000000000;
constexpr Word kSignBit = 0x8000000000000000;

TAPELAWS_INLINE double horner(double, double last) { return last; }

template <class... Rest>
TAPELAWS_INLINE double horner(double x, double first, Rest... rest) {
  return first + x * horner(x, rest...);
}

// e^x is 2^n (1 + r + tail). The low bits of `shifted` hold n.
struct Reduced {
  double shifted, n, r, tail;
};

TAPELAWS_INLINE Reduced reduced_exponential(double x) {
  constexpr double kToInteger = 0x1.8p52;  // Adding this leaves the nearest integer in the low bits.
  const double shifted = x * kLog2E + kToInteger;
  const double n = shifted - kToInteger;
  const double high = x - n * kLn2High, low = n * kLn2Low;
  const double r = high - low, lost = (high - r) - low;
  const double series = horner(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                               1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return {shifted, n, r, (r * r) * series + lost};
}

// 2^(n + more), which must be a normal number.
TAPELAWS_INLINE double scale_of(const Reduced& e, double more) {
  return double_of(word_of(e.shifted + (1023 + more)) << 52);
}

// y 2^n, which may be out of range, so it scales twice. The first product is exact.
TAPELAWS_INLINE double rescaled(double y, const Reduced& e) {
  return (y * scale_of(e, e.n > 0 ? -64 : 64)) * (e.n > 0 ? 0x1p64 : 0x1p-64);
}

TAPELAWS_INLINE double exponential(double x) {
  x = x > 710 ? 710 : x;
  x = x < -746 ? -746 : x;
  const Reduced e = reduced_exponential(x);
  return rescaled(1 + (e.r + e.tail), e);
}

TAPELAWS_INLINE double magnitude(double x) { return double_of(word_of(x) & ~kSignBit); }

TAPELAWS_INLINE double with_sign_of(double x, double positive) {
  return double_of(word_of(positive) | (word_of(x) & kSignBit));
}

TAPELAWS_INLINE double high_half(double x) {
  const double scaled = x * (0x1p27 + 1);
  return scaled - (scaled - x);
}

TAPELAWS_INLINE double hyperbolic_tangent(double x) {
  const Reduced e = reduced_exponential(2 * (magnitude(x) > 20 ? 20 : magnitude(x)));
  const double s = scale_of(e, 0), first = (s - 1) + s * e.r;
  const double rest = (((s - 1) - first) + s * e.r) + s * e.tail;
  const double high = first + rest, low = (first - high) + rest;
  const double divisor = high + 2, d = high_half(divisor), q = high_half(high / divisor);
  const double remainder = ((high - q * d) + low) - q * (((2 - d) + high) + low);
  return with_sign_of(x, q + remainder / divisor);
}

// A positive number is 2^n times a mantissa between the roots of 1/2 and 2.
struct Scaled {
  double n, mantissa;
};

TAPELAWS_INLINE Scaled scaled_near_one(double x) {
  constexpr Word kOne = 0x3ff0000000000000, kSqrtHalf = 0x3fe6a09e667f3bcd, kTwoTo52 = 0x4330000000000000;
  const bool subnormal = x < 0x1p-1022;
  const Word word = word_of(x * (subnormal ? 0x1p54 : 1.));
  const Word biased = (word + (kOne - kSqrtHalf)) >> 52;
  const double n = double_of(biased | kTwoTo52) - (subnormal ? 0x1p52 + 1023 + 54 : 0x1p52 + 1023);
  return {n, double_of(word - (biased << 52) + kOne)};
}

TAPELAWS_INLINE double logarithm(double x) {
  const Scaled parts = scaled_near_one(x);
  const double n = parts.n, f = parts.mantissa - 1;
  const double s = f / (2 + f), z = s * s;
  const double tail =
      z * horner(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
  const double half_square = 0.5 * (f * f);
  double y = n * kLn2High + (f - (half_square - (s * (half_square + tail) + n * kLn2Low)));
  y = x == double_of(kInfinityWord) ? x : y;
  y = x > 0 ? y : double_of(kNanWord);
  return x == 0 ? -double_of(kInfinityWord) : y;
}

// Any correctly rounded float32 function will do, so those below take fewer steps than float64 needs.

// float32 exp is correctly rounded whether or not this is fused: ci/exhaust checks both.
TAPELAWS_INLINE double multiply_add(double a, double b, double c) {
#if defined(__FP_FAST_FMA) && !defined(__CUDACC__)
  return __builtin_fma(a, b, c);
#else
  return a * b + c;
#endif
}

// 2^n, from a number whose low bits hold n + 1023.
TAPELAWS_INLINE double power_of_two(double shifted) { return double_of(word_of(shifted) << 52); }

// Beyond these, float32 exp is 0 and infinity.
constexpr float kLeastExponent = -105, kGreatestExponent = 90;

// e^x to 51 bits, for x between those two. `Real` is double, or a bundle of them.
template <class Real>
TAPELAWS_INLINE Real short_exponential(Real x) {
  constexpr double kToInteger = 0x1.8p52 + 1023;
  const Real shifted = multiply_add(x, kLog2E, kToInteger), n = shifted - kToInteger;
  const Real r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, x)), z = r * r;
  // The minimax polynomial of degree 10, by pairs of terms, so that fewer steps wait for each other.
  Real tail = multiply_add(r, 0x1.72e92a0529f34p-19, 0x1.a01b7c7e5d95cp-16);
  tail = multiply_add(z, 0x1.270795ab2b7a1p-22, tail);
  tail = multiply_add(z, tail, multiply_add(r, 0x1.a0198d4afd679p-13, 0x1.6c16c0c81399ep-10));
  tail = multiply_add(z, tail, multiply_add(r, 0x1.11111125b78acp-7, 0x1.555555558918ap-5));
  tail = multiply_add(z, tail, multiply_add(r, 0x1.55555555507b2p-3, 0x1.ffffffffffed2p-2));
  const Real scale = power_of_two(shifted);
  return multiply_add(scale, multiply_add(z, tail, r), scale);
}

TAPELAWS_INLINE float exponential(float x) {
  x = x > kGreatestExponent ? kGreatestExponent : x;
  x = x < kLeastExponent ? kLeastExponent : x;
  return static_cast<float>(short_exponential<double>(x));
}

TAPELAWS_INLINE float hyperbolic_tangent(float x) {
  const Reduced e = reduced_exponential(2 * (magnitude(x) > 10 ? 10 : magnitude(x)));
  const double s = scale_of(e, 0), grown = (s - 1) + s * (e.r + e.tail);
  return static_cast<float>(with_sign_of(x, grown / (grown + 2)));
}

TAPELAWS_INLINE float logarithm(float x) {
  float y = static_cast<float>(logarithm(static_cast<double>(x)));
  // These logarithms lie so near a tie that rounding through double goes the wrong way.
  y = x == 0x1.827a74p-7f ? -0x1.1c2b1ep+2f : y;
  y = x == 0x1.2f1fd6p+3f ? 0x1.1fcbcep+1f : y;
  y = x == 0x1.bacb4ap+25f ? 0x1.1e0696p+4f : y;
  y = x == 0x1.b121a6p+76f ? 0x1.a9a3f2p+5f : y;
  y = x == 0x1.6351d8p+95f ? 0x1.08b512p+6f : y;
  return y;
}

}  // namespace tapelaws
