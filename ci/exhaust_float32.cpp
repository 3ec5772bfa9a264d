// Checks that the engine's float32 exp, log and tanh are correctly rounded on all 2^32 inputs. Run by
// ci/exhaust.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "kernels/elementary.h"

namespace {

// The platform's function is trusted to a few of its own ulps, and only where that settles the rounding.
template <class Wide>
bool settles(Wide value, Wide relative_error, float& rounded) {
  rounded = static_cast<float>(value);
  return std::isnan(value) ||
         static_cast<float>(value * (1 - relative_error)) == static_cast<float>(value * (1 + relative_error));
}

bool same(float a, float b) { return (std::isnan(a) && std::isnan(b)) || std::memcmp(&a, &b, sizeof a) == 0; }

template <class Ours, class Oracle>
bool check(const char* name, Ours ours, Oracle oracle) {
  uint64_t wrong = 0, unsettled = 0;
  for (uint64_t count = 0; count < uint64_t(1) << 32; ++count) {
    const uint32_t word = count;
    float x, right;
    std::memcpy(&x, &word, sizeof x);
    if (!settles(oracle(static_cast<double>(x)), 0x1p-49, right) &&
        !settles(oracle(static_cast<long double>(x)), 0x1p-61L, right)) {
      ++unsettled;
    } else if (!same(ours(x), right) && ++wrong <= 20) {
      std::printf("%s(%a) is %a, not %a\n", name, x, right, ours(x));
    }
  }
  std::printf("%s: %ju wrong and %ju unsettled of 2^32\n", name, uintmax_t(wrong), uintmax_t(unsettled));
  return wrong == 0 && unsettled == 0;
}

}  // namespace

int main() {
  static_assert(sizeof(long double) > sizeof(double), "the oracle needs more precision than double has");
  const auto exp = [](float x) { return tapelaws::exponential(x); };
#ifdef __FP_FAST_FMA
  return check("exp, fused", exp, [](auto x) { return std::exp(x); }) ? 0 : 1;
#endif
  const bool exp_is_right = check("exp", exp, [](auto x) { return std::exp(x); });
  const bool log_is_right =
      check("log", [](float x) { return tapelaws::logarithm(x); }, [](auto x) { return std::log(x); });
  const bool tanh_is_right = check(
      "tanh", [](float x) { return tapelaws::hyperbolic_tangent(x); }, [](auto x) { return std::tanh(x); });
  // The reference rounds the float64 steps, which the engine shortens for these two.
  const bool long_exp_is_right = check(
      "exp through float64", [](double x) { return float(tapelaws::exponential(x)); },
      [](auto x) { return std::exp(x); });
  const bool long_tanh_is_right = check(
      "tanh through float64", [](double x) { return float(tapelaws::hyperbolic_tangent(x)); },
      [](auto x) { return std::tanh(x); });
  return exp_is_right && log_is_right && tanh_is_right && long_exp_is_right && long_tanh_is_right ? 0 : 1;
}
