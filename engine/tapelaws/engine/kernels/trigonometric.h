// sin and cos, for an argument of any size.
#pragma once

#include "pairs.h"

namespace tapelaws {

constexpr double kHalfPiHigh = 0x1.921fb54442d18p+0, kHalfPiLow = 0x1.1a62633145c07p-54;

// An angle is `quarters` right angles, plus `rest`.
struct Angle {
  int quarters;
  Pair rest;
};

TAPELAWS_INLINE Angle reduced_by_digits(double x) {
  // The digits of 2/pi after the point, in base 2^24.
  static constexpr int kTwoOverPi[] = {
      0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041, 0xfe5163, 0xabdebb,
      0xc561b7, 0x246e3a, 0x424dd2, 0xe00649, 0x2eea09, 0xd1921c, 0xfe1deb, 0x1cb129, 0xa73ee8, 0x8235f5,
      0x2ebb44, 0x84e99c, 0x7026b4, 0x5f7e41, 0x3991d6, 0x398353, 0x39f49c, 0x845f8b, 0xbdf928, 0x3b1ff8,
      0x97ffde, 0x05980f, 0xef2f11, 0x8b5a0a, 0x6d1f6d, 0x367ecf, 0x27cb09, 0xb74f46, 0x3f669e, 0x5fea2d,
      0x7527ba, 0xc7ebe5, 0xf17b3d, 0x0739f7, 0x8a5292, 0xea6bfb, 0x5fb11f, 0x8d5d08, 0x560330};
  // The product of x with an earlier digit is a multiple of 4.
  const int spare_bits = int(word_of(x) >> 52) - 1022 - 55, first = spare_bits > 0 ? spare_bits / 24 : 0;
  const Pair parts = halves(x * double_of(Word(1023 - 24 * first) << 52));
  const auto within_a_turn = [](double exact) { return Pair{exact - 4 * nearest_integer(exact / 4), 0}; };
  double quarters = 0, scale = 1;
  Pair fraction{0, 0};
  for (int k = 0; k < 9; ++k) {
    const double digit = kTwoOverPi[first + k] * (scale *= 0x1p-24);
    fraction = plus(plus(fraction, within_a_turn(parts.high * digit)), within_a_turn(parts.low * digit));
    const double whole = nearest_integer(fraction.high);
    quarters += whole;
    fraction = two_sum(fraction.high - whole, fraction.low);
  }
  return {int(quarters), times(fraction, {kHalfPiHigh, kHalfPiLow})};
}

// For a finite x that is not negative. Below 2^20, its first three products are exact.
TAPELAWS_INLINE Angle reduced_angle(double x) {
  if (x >= 0x1p20) return reduced_by_digits(x);
  const double n = nearest_integer(x * (1 / kHalfPiHigh));
  Pair rest{x, 0};
  rest = plus(rest, {-n * 0x1.921fb54400000p+0, 0});
  rest = plus(rest, {-n * 0x1.0b4611a600000p-34, 0});
  rest = plus(rest, {-n * 0x1.3198a2e000000p-69, 0});
  rest = plus(rest, {-n * 0x1.b839a252049c1p-104, 0});
  return {int(n), rest};
}

// Of |x| plus so many right angles.
TAPELAWS_INLINE double shifted_sine(double x, int more_quarters) {
  if (!(magnitude(x) < double_of(kInfinityWord))) return double_of(kNanWord);
  const Angle angle = reduced_angle(magnitude(x));
  const double r = angle.rest.high, low = angle.rest.low, z = r * r, leading = 1 - 0.5 * z;
  const double odd = horner(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
                            -1. / 1307674368000, 1. / 355687428096000);
  const double even = horner(z, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600,
                             -1. / 87178291200, 1. / 20922789888000, -1. / 6402373705728000);
  const int quarter = angle.quarters + more_quarters;
  const double y = quarter & 1 ? leading + (((1 - leading) - 0.5 * z) + ((z * z) * even - r * low))
                               : r + ((r * z) * odd + low * leading);
  return quarter & 2 ? -y : y;
}

TAPELAWS_INLINE double sine(double x) { return shifted_sine(x, 0) * with_sign_of(x, 1); }
TAPELAWS_INLINE double cosine(double x) { return shifted_sine(x, 1); }

// The listed results lie so near a tie that rounding through double goes the wrong way.
TAPELAWS_INLINE float sine(float x) {
  return float(magnitude(x) == 0x1.33333p+13 ? -with_sign_of(x, 0x1.63f4bap-2) : sine(double(x)));
}

TAPELAWS_INLINE float cosine(float x) {
  const float y = magnitude(x) == 0x1.3170fp+63 ? 0x1.fe2976p-1f : float(cosine(double(x)));
  return magnitude(x) == 0x1.2b9622p+67 ? 0x1.f0285ep-1f : y;
}

}  // namespace tapelaws
