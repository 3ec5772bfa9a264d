// expm1, log1p and power, which need more bits than a double has on the way.
#pragma once

#include "pairs.h"

namespace tapelaws {

TAPELAWS_INLINE double clipped(double x, double least, double most) {
  return x < least ? least : x > most ? most : x;
}

// To about 64 bits, for a positive and finite x. If x has a low part, its high part is from 2^-64 to 2^64.
TAPELAWS_INLINE Pair long_logarithm(Pair x) {
  const Scaled parts = scaled_near_one(x.high);
  const Pair m{parts.mantissa, x.low == 0 ? 0 : x.low * (parts.mantissa / x.high)};
  const Pair s = over(plus(m, {-1, 0}), plus(m, {1, 0})), z = times(s, s);
  const double tail = z.high * horner(z.high, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17,
                                      2. / 19, 2. / 21, 2. / 23, 2. / 25, 2. / 27);
  const Pair series = plus({2. / 3, 0x1.5555555555555p-55}, {tail, 0});
  return plus(two_sum(parts.n * kLn2High, parts.n * kLn2Low), times(s, plus({2, 0}, times(z, series))));
}

template <class T>
TAPELAWS_INLINE T logarithm_of_one_plus(T x) {
  const Pair total = two_sum(x, 1);
  T y = rounded<T>(long_logarithm({total.high, x < 0x1p64 ? total.low : 0}));
  y = x > -1 ? y : T(x == -1 ? -double_of(kInfinityWord) : double_of(kNanWord));
  return magnitude(x) < 0x1p-64 || x == double_of(kInfinityWord) ? x : y;
}

TAPELAWS_INLINE double exponential_minus_one(double x) {
  if (x > 44) return exponential(x);
  const double within = x < -44 ? -44 : x;
  const Reduced e = reduced_exponential(within);
  const Pair r = two_sum(within - e.n * kLn2High, -e.n * kLn2Low);
  const double s = scale_of(e, 0), tail = r.high * horner(r.high, 1. / 6, 1. / 24, 1. / 120, 1. / 720,
                                                          1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800,
                                                          1. / 39916800, 1. / 479001600, 1. / 6227020800);
  const Pair growth = plus(r, times(times(r, r), two_sum(tail, 0.5)));
  const double y = plus(two_sum(s, -1), {s * growth.high, s * growth.low}).high;
  return with_sign_of(x, magnitude(y));
}

TAPELAWS_INLINE double real_power(double x, double exponent) {
  const double y = clipped(exponent, -0x1p70, 0x1p70), infinity = double_of(kInfinityWord);
  const bool is_ordinary = x != 0 && magnitude(x) < infinity;
  const Pair t = times(long_logarithm({is_ordinary ? magnitude(x) : 1, 0}), {y, 0});
  const double within = clipped(t.high, -746, 710);
  const Reduced e = reduced_exponential(within);
  const Pair leading = two_sum(e.r, 1);
  const double correction = (within == t.high ? t.low : 0) * (leading.high + e.tail);
  double size = rescaled(leading.high + (leading.low + (e.tail + correction)), e);
  size = is_ordinary ? size : (x == 0) == (y > 0) ? 0 : infinity;
  const bool is_whole = nearest_integer(y) == y, is_odd = is_whole && nearest_integer(y / 2) != y / 2;
  const bool is_nan = x != x || y != y || (is_ordinary && x < 0 && !is_whole);
  return y == 0 || x == 1 ? 1 : is_nan ? double_of(kNanWord) : is_odd ? with_sign_of(x, size) : size;
}

}  // namespace tapelaws
