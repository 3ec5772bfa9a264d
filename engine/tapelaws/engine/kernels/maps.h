// Every element-by-element function. One row here makes its kernels for the CPU and for CUDA.
#pragma once

#include "error_function.h"
#include "gelu.h"
#include "powers.h"
#include "trigonometric.h"

// X(name, number of inputs, result from the inputs a, b, c and the scalar k)
// clang-format off
#define TAPELAWS_PLAIN_MAPS(X)                                       \
  X(fill,                0, k)                                       \
  X(copy,                1, a)                                       \
  X(neg,                 1, -a)                                      \
  X(add,                 2, a + b)                                   \
  X(sub,                 2, a - b)                                   \
  X(mul,                 2, a * b)                                   \
  X(add_product,         3, a + b * c)                               \
  X(div,                 2, a / b)                                   \
  X(div_vjp,             3, -((a / b) * c))                          \
  X(add_scaled,          2, a + b * k)                               \
  X(square_plus,         1, a * a + k)                               \
  X(at_least,            1, a < k ? k : a)                           \
  X(over_product,        3, a / (b * c < k ? k : b * c))             \
  X(add_scalar,          1, a + k)                                   \
  X(mul_scalar,          1, a * k)                                   \
  X(div_scalar,          1, a / k)                                   \
  X(reciprocal,          1, 1 / a)                                   \
  X(pow_vjp,             2, b * (k * a))                             \
  X(sqrt,                1, exact_sqrt(a))                           \
  X(sqrt_vjp,            2, b / (a + a))                             \
  X(log,                 1, logarithm(a))                            \
  X(log_vjp,             2, b / a)                                   \
  X(tanh,                1, hyperbolic_tangent(a))                   \
  X(tanh_vjp,            2, b * (1 - a * a))                         \
  X(sin,                 1, sine(a))                                 \
  X(sin_vjp,             2, b * cosine(a))                           \
  X(cos_vjp,             2, b * -sine(a))                            \
  X(cos,                 1, cosine(a))                               \
  X(erf,                 1, T(error_function(a)))                    \
  X(log1p,               1, logarithm_of_one_plus(a))                \
  X(log1p_vjp,           2, b / (1 + a))                             \
  X(expm1,               1, T(exponential_minus_one(a)))             \
  X(power,               2, T(real_power(a, b)))                     \
  X(power_base,          2, b == 0 && 1 / a - 1 / a != 0 ? T(1) : a) \
  X(power_log_base,      2, a == 0 && b >= 0 ? T(1) : a)             \
  X(relu,                1, a < 0 ? T(0) : a)                        \
  X(relu_vjp,            2, a <= 0 ? T(0) : b)                       \
  X(less,                2, a < b ? T(1) : T(0))                     \
  X(less_equal,          2, a <= b ? T(1) : T(0))                    \
  X(equal,               2, a == b ? T(1) : T(0))                    \
  X(where,               3, a != 0 ? b : c)                          \
  X(is_tie,              2, a == b || a != a ? T(1) : T(0))          \
  X(max_vjp,             3, a == b || a != a ? c : T(0))             \
  X(squared_error,       2, (a - b) * (a - b))                       \
  X(squared_error_vjp,   3, (k * (a - b)) * c)

// X(name, number of inputs, result, exponent). The result uses e, the exponential of the exponent. The two
// are apart because the CPU takes many exponentials at once.
#define TAPELAWS_EXPONENTIAL_MAPS(X)                                 \
  X(exp,                 1, e,                    a)                 \
  X(expm1_vjp,           2, b * e,                a)                 \
  X(erf_vjp,             2, b * (T(kErfSlope) * e), -(a * a))        \
  X(gelu,                1, a / (1 + e),          gelu_exponent(a))  \
  X(gelu_vjp,            2, b * gelu_slope(a, e), gelu_exponent(a))  \
  X(log_probability_vjp, 3, c + -(e * b),         a)
// clang-format on

#define TAPELAWS_MAPS(X) TAPELAWS_PLAIN_MAPS(X) TAPELAWS_EXPONENTIAL_MAPS(X)

namespace tapelaws {

enum class Map {
#define X(name, ...) name,
  TAPELAWS_MAPS(X)
#undef X
      count
};

template <Map>
struct Element;

#define X(name, inputs, result)                                                            \
  template <>                                                                              \
  struct Element<Map::name> {                                                              \
    static constexpr int kInputs = inputs;                                                 \
    static constexpr bool kExponential = false;                                            \
    template <class T>                                                                     \
    TAPELAWS_INLINE T of([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c, \
                         [[maybe_unused]] T k) {                                           \
      return result;                                                                       \
    }                                                                                      \
  };
TAPELAWS_PLAIN_MAPS(X)
#undef X

#define X(name, inputs, result, power)                                                               \
  template <>                                                                                        \
  struct Element<Map::name> {                                                                        \
    static constexpr int kInputs = inputs;                                                           \
    static constexpr bool kExponential = true;                                                       \
    template <class T>                                                                               \
    TAPELAWS_INLINE T exponent(T a) {                                                                \
      return power;                                                                                  \
    }                                                                                                \
    template <class T>                                                                               \
    TAPELAWS_INLINE T given(T e, [[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
      return result;                                                                                 \
    }                                                                                                \
    template <class T>                                                                               \
    TAPELAWS_INLINE T of(T a, T b, T c, T) {                                                         \
      return given(exponential(exponent(a)), a, b, c);                                               \
    }                                                                                                \
  };
TAPELAWS_EXPONENTIAL_MAPS(X)
#undef X

}  // namespace tapelaws
