// exp and log as docs/specification.md defines them. They have no branches, so loops over them vectorise.
#pragma once

#include "inline.h"

namespace tapelaws {

using Word = unsigned long long;

#ifdef __CUDACC__
TAPELAWS_INLINE Word word_of(double x) { return __double_as_longlong(x); }
TAPELAWS_INLINE double double_of(Word word) { return __longlong_as_double(word); }
#else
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

TAPELAWS_INLINE double horner(double, double last) { return last; }

template <class... Rest>
TAPELAWS_INLINE double horner(double x, double first, Rest... rest) {
  return first + x * horner(x, rest...);
}

TAPELAWS_INLINE double exponential(double x) {
  x = x > 710 ? 710 : x;
  x = x < -746 ? -746 : x;
  constexpr double kToInteger = 0x1.8p52;  // Adding this leaves the nearest integer in the low bits.
  const double shifted = x * kLog2E + kToInteger;
  const double n = shifted - kToInteger;
  const double high = x - n * kLn2High, low = n * kLn2Low;
  const double r = high - low, lost = (high - r) - low;
  const double series = horner(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                               1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  const double mantissa = 1 + (r + ((r * r) * series + lost));
  // 2^n may be out of range, so scale twice. The first product is exact.
  const double most_of_scale = double_of(word_of(shifted + (n > 0 ? 1023. - 64 : 1023. + 64)) << 52);
  return (mantissa * most_of_scale) * (n > 0 ? 0x1p64 : 0x1p-64);
}

TAPELAWS_INLINE double logarithm(double x) {
  constexpr Word kOne = 0x3ff0000000000000, kSqrtHalf = 0x3fe6a09e667f3bcd, kTwoTo52 = 0x4330000000000000;
  const bool subnormal = x < 0x1p-1022;
  const Word word = word_of(x * (subnormal ? 0x1p54 : 1.));
  const Word biased = (word + (kOne - kSqrtHalf)) >> 52;
  const double n = double_of(biased | kTwoTo52) - (subnormal ? 0x1p52 + 1023 + 54 : 0x1p52 + 1023);
  const double f = double_of(word - (biased << 52) + kOne) - 1;
  const double s = f / (2 + f), z = s * s;
  const double tail =
      z * horner(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
  const double half_square = 0.5 * (f * f);
  double y = n * kLn2High + (f - (half_square - (s * (half_square + tail) + n * kLn2Low)));
  y = x == double_of(kInfinityWord) ? x : y;
  y = x > 0 ? y : double_of(kNanWord);
  return x == 0 ? -double_of(kInfinityWord) : y;
}

TAPELAWS_INLINE float exponential(float x) { return static_cast<float>(exponential(static_cast<double>(x))); }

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
