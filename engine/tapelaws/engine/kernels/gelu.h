// GELU's tanh form, written as x / (1 + exp(-v)): 1 + tanh would cancel where x is negative.
#pragma once

#include "elementary.h"

namespace tapelaws {

constexpr double kGeluLinear = 0x1.9884533d43651p+0;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

template <class T>
TAPELAWS_INLINE T gelu_exponent(T x) {
  return -(x * (T(kGeluLinear) + T(kGeluCubic) * (x * x)));
}

// `e` is the exponential of the function above.
template <class T>
TAPELAWS_INLINE T gelu_slope(T x, T e) {
  const T s = 1 / (1 + e), w = (e * s) * s;
  const T bend = (w * x) * (T(kGeluLinear) + T(3 * kGeluCubic) * (x * x));
  return s + (w > 0 ? bend : T(0));
}

}  // namespace tapelaws
