// Many float32 logarithms at once. A short formula settles the rounding of nearly all of them.
#pragma once

#include <cstdint>

#include "cpu/vectors.h"
#include "kernels/arguments.h"
#include "kernels/elementary.h"

namespace tapelaws::cpu {
namespace {

constexpr Index kLogarithmsAtOnce = 256;

// Of a positive normal number, given by its bits. The error is below 2^-44 of the result.
TAPELAWS_INLINE double short_logarithm(int32_t bits) {
  using tapelaws::multiply_add;
  constexpr int32_t kRootOfAHalf = 0x3f3504f3, kUnit = 1 << 23;
  const int32_t n = int32_t(uint32_t(bits) - kRootOfAHalf) >> 23;
  const double mantissa = __builtin_bit_cast(float, uint32_t(bits) - uint32_t(n) * kUnit);
  const double s = (mantissa - 1) / (mantissa + 1), z = s * s, w = z * z;
  const double low = multiply_add(multiply_add(z, 2. / 7, 2. / 5), w, multiply_add(z, 2. / 3, 2));
  const double high = multiply_add(multiply_add(z, 2. / 15, 2. / 13), w, multiply_add(z, 2. / 11, 2. / 9));
  return multiply_add(n, 0x1.62e42fefa39efp-1, s * multiply_add(high, w * w, low));
}

// Whether that error could carry y across the midpoint of two floats.
TAPELAWS_INLINE bool is_near_a_tie(double y) {
  constexpr uint32_t kMidpoint = 1u << 28, kMargin = 1u << 10;
  return (uint32_t(word_of(y)) + kMargin - kMidpoint) % (2 * kMidpoint) < 2 * kMargin;
}

__attribute__((noinline, flatten)) void logarithms(float* out, const float* in, Index length) {
  constexpr uint32_t kLeastNormal = 0x00800000, kInfinity = 0x7f800000;
  for (Index done = 0; done < length;
       done += kLogarithmsAtOnce, in += kLogarithmsAtOnce, out += kLogarithmsAtOnce) {
    const Index count = length - done < kLogarithmsAtOnce ? length - done : kLogarithmsAtOnce;
    prefetch(in + count, count), prefetch(out + count, count);
    float results[kLogarithmsAtOnce];
    int doubts = 0;
#pragma omp simd reduction(| : doubts)
    for (Index i = 0; i < count; ++i) {
      const uint32_t bits = __builtin_bit_cast(uint32_t, in[i]);
      const double y = short_logarithm(bits);
      results[i] = float(y);
      doubts |= is_near_a_tie(y) | (bits - kLeastNormal >= kInfinity - kLeastNormal);
    }
    if (doubts) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) out[i] = logarithm(in[i]);
    } else {
      __builtin_memcpy(out, results, count * sizeof(float));
    }
  }
}

}  // namespace
}  // namespace tapelaws::cpu
