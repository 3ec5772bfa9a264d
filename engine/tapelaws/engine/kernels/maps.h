// Every cell-by-cell function. One row here makes its kernels for the CPU and for CUDA.
#pragma once

#include "elementary.h"

// X(name, number of inputs, result from the inputs a, b, c and the scalar k)
// clang-format off
#define TAPELAWS_MAPS(X)                         \
  X(fill,               0, k)                    \
  X(copy,               1, a)                    \
  X(neg,                1, -a)                   \
  X(add,                2, a + b)                \
  X(sub,                2, a - b)                \
  X(mul,                2, a * b)                \
  X(add_scalar,         1, a + k)                \
  X(mul_scalar,         1, a * k)                \
  X(div_scalar,         1, a / k)                \
  X(log,                1, logarithm(a))         \
  X(relu,               1, a < 0 ? T(0) : a)     \
  X(relu_vjp,           2, a <= 0 ? T(0) : b)    \
  X(squared_error,      2, (a - b) * (a - b))    \
  X(squared_error_vjp,  3, (k * (a - b)) * c)    \
  X(shifted_exp,        2, exponential(a - b))   \
  X(log_probability,    3, (a - b) - c)          \
  X(log_probability_vjp, 2, -(exponential(a) * b))
// clang-format on

namespace tapelaws {

enum class Map {
#define X(name, inputs, result) name,
  TAPELAWS_MAPS(X)
#undef X
      count
};

template <Map>
struct Cell;

#define X(name, inputs, result)                                                            \
  template <>                                                                              \
  struct Cell<Map::name> {                                                                 \
    static constexpr int kInputs = inputs;                                                 \
    template <class T>                                                                     \
    TAPELAWS_INLINE T of([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c, \
                         [[maybe_unused]] T k) {                                           \
      return result;                                                                       \
    }                                                                                      \
  };
TAPELAWS_MAPS(X)
#undef X

}  // namespace tapelaws
