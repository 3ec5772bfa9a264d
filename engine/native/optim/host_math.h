// The float64 functions behind step sizes and schedules. None calls the platform's maths library.
#pragma once

#include "kernels/arguments.h"
#include "kernels/elementary.h"

namespace tapelaws::optim {

inline double power(double base, Index exponent) {
  double result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

inline double real_power(double base, double exponent) { return exponential(exponent * logarithm(base)); }

// cos(pi x), for x from 0 to 1.
inline double cos_pi(double x) {
  constexpr double kPi = 0x1.921fb54442d18p+1;
  const double sign = x > 0.5 ? -1 : 1, folded = x > 0.5 ? 1 - x : x;
  if (folded > 0.25) {
    const double angle = kPi * (0.5 - folded);
    return sign * angle *
           horner(angle * angle, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                  1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000, -1. / 121645100408832000.);
  }
  const double angle = kPi * folded;
  return sign * horner(angle * angle, 1., -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                       1. / 479001600, -1. / 87178291200, 1. / 20922789888000, -1. / 6402373705728000);
}

}  // namespace tapelaws::optim
