// erf: its Taylor series near zero, and a fit of exp(x^2) (1 - erf(x)) beyond.
#pragma once

#include "pairs.h"

namespace tapelaws {

// Its slope at zero, 2 / sqrt(pi).
constexpr double kErfSlope = 0x1.20dd750429b6dp+0;

TAPELAWS_INLINE double error_function(double x) {
  constexpr double kHeadroom = 0x1p200;  // Pairs lose bits among the subnormals.
  const double size = magnitude(x) > 6 ? 6 : magnitude(x);
  const Pair z = times({size, 0}, {size, 0});
  // (-1)^k / (k! (2k + 1)), from k = 3 on.
  Pair series{
      horner(z.high, -0x1.8618618618618p-6, 0x1.2f684bda12f68p-8, -0x1.8d3018d3018d3p-11,
             0x1.c01c01c01c01cp-14, -0x1.bbd779334ef0bp-17, 0x1.87a00187a0018p-20, -0x1.3777c55568ccdp-23,
             0x1.c2e3054870b38p-27, -0x1.2b67310aa9f3ap-30, 0x1.6f448e13e85e1p-34, -0x1.a289ee7e40f74p-38,
             0x1.bd577e658d020p-42, -0x1.bc6250fb14231p-46, 0x1.a173a167fba4dp-50, -0x1.7271cbe5863ecp-54,
             0x1.377c2110f2083p-58, -0x1.f1b4073b34a68p-63, 0x1.7abd72258fb6ep-67, -0x1.13246abce1bddp-71,
             0x1.7e6b81382cd42p-76),
      0};
  series = plus({1. / 10, -0x1.999999999999ap-58}, times(z, series));
  series = plus({-1. / 3, -0x1.5555555555555p-56}, times(z, series));
  series = plus({1, 0}, times(z, series));
  const Pair slope = times({kErfSlope, 0x1.1ae3a914fed80p-56}, series);
  const double near = times(slope, {size * kHeadroom, 0}).high / kHeadroom;
  const double fit =
      horner((size - 1) / (size + 3), 0x1.b5d8780f956b2p-2, -0x1.17c4e3f17c04fp+0, 0x1.60896c86e9898p+0,
             -0x1.39364124ca17dp+0, 0x1.72a5350be7d9cp-1, -0x1.caa4a24e9c2e3p-3, -0x1.6e8924ace6c85p-6,
             0x1.5d50c7937046bp-5, -0x1.1d0fa564fb231p-9, -0x1.13b476c28145ep-7, 0x1.44b32f886676ep-12,
             0x1.13db593cc069ap-9, -0x1.4913df0ea0395p-13, 0x1.d4dd522737a70p-14, -0x1.b2fe5e4d46fc8p-11,
             0x1.3811fb435bf37p-11, -0x1.1865a5283cda0p-13);
  return with_sign_of(x, size < 1.25 ? near : magnitude(1 - exponential(-z.high) * fit));
}

}  // namespace tapelaws
