// Numbers of about 106 bits, each the sum of two doubles.
#pragma once

#include "elementary.h"

namespace tapelaws {

struct Pair {
  double high, low;
};

TAPELAWS_INLINE Pair halves(double x) { return {high_half(x), x - high_half(x)}; }

TAPELAWS_INLINE Pair two_sum(double a, double b) {
  const double total = a + b, b_part = total - a;
  return {total, (a - (total - b_part)) + (b - b_part)};
}

TAPELAWS_INLINE Pair two_product(double a, double b) {
  const Pair x = halves(a), y = halves(b);
  const double product = a * b;
  return {product, (((x.high * y.high - product) + x.high * y.low) + x.low * y.high) + x.low * y.low};
}

TAPELAWS_INLINE Pair plus(Pair a, Pair b) {
  const Pair total = two_sum(a.high, b.high);
  return two_sum(total.high, total.low + (a.low + b.low));
}

TAPELAWS_INLINE Pair times(Pair a, Pair b) {
  const Pair product = two_product(a.high, b.high);
  return two_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

TAPELAWS_INLINE Pair over(Pair a, Pair b) {
  const double quotient = a.high / b.high;
  return two_sum(quotient, plus(a, times(b, {-quotient, 0})).high / b.high);
}

// As a T, with one rounding. On the way to a float, an odd last bit stands for what the high part lacks.
template <class T>
TAPELAWS_INLINE T rounded(Pair x) {
  const Word word = word_of(x.high), toward_zero = (word ^ word_of(x.low)) >> 63;
  return T(sizeof(T) == sizeof(double) || x.low == 0 ? x.high : double_of((word - toward_zero) | 1));
}

TAPELAWS_INLINE double nearest_integer(double x) {
  return magnitude(x) < 0x1p52 ? with_sign_of(x, (magnitude(x) + 0x1p52) - 0x1p52) : x;
}

}  // namespace tapelaws
