// Checks that the engine's float32 functions are correctly rounded on all 2^32 inputs: those that are named,
// or else all. Run by ci/exhaust.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>

#include "kernels/maps.h"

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
bool is_right(const char* name, Ours ours, Oracle oracle) {
  constexpr uint32_t kChunk = 1024;
  uint64_t wrong = 0, unsettled = 0;
  for (uint64_t start = 0; start < uint64_t(1) << 32; start += kChunk) {
    uint32_t words[kChunk];
    float inputs[kChunk], results[kChunk], right;
    for (uint32_t i = 0; i < kChunk; ++i) words[i] = start + i;
    std::memcpy(inputs, words, sizeof words);
#pragma omp simd
    for (uint32_t i = 0; i < kChunk; ++i) results[i] = ours(inputs[i]);
    for (uint32_t i = 0; i < kChunk; ++i) {
      const float x = inputs[i];
      if (!settles(oracle(static_cast<double>(x)), 0x1p-49, right) &&
          !settles(oracle(static_cast<long double>(x)), 0x1p-61L, right)) {
        if (++unsettled <= 20) std::printf("%s(%a) is not settled\n", name, x);
      } else if (!same(results[i], right) && ++wrong <= 20) {
        std::printf("%s(%a) is %a, not %a\n", name, x, right, results[i]);
      }
    }
  }
  std::printf("%s: %ju wrong and %ju unsettled of 2^32\n", name, uintmax_t(wrong), uintmax_t(unsettled));
  std::fflush(stdout);
  // tests/ops/test_stability.py holds the two such inputs of log1p to mpmath.
  return wrong == 0 && unsettled == (std::string(name) == "log1p" ? 2 : 0);
}

}  // namespace

int main(int count, char** arguments) {
  static_assert(sizeof(long double) > sizeof(double), "the oracle needs more precision than double has");
  const std::set<std::string> named(arguments + 1, arguments + count);
  bool all_right = true;
#define CHECK(name, T, title)                                                                               \
  if (named.empty() || named.count(#name)) {                                                                \
    const auto ours = [](T x) { return float(tapelaws::Element<tapelaws::Map::name>::of<T>(x, 0, 0, 0)); }; \
    all_right &= is_right(title, ours, [](auto x) { return std::name(x); });                                \
  }
  CHECK(exp, float, "exp")
  CHECK(log, float, "log")
  CHECK(tanh, float, "tanh")
  CHECK(log1p, float, "log1p")
  CHECK(expm1, float, "expm1")
  CHECK(erf, float, "erf")
  CHECK(sin, float, "sin")
  CHECK(cos, float, "cos")
  // The reference rounds the float64 steps, which the engine shortens for these two.
  CHECK(exp, double, "exp through float64")
  CHECK(tanh, double, "tanh through float64")
  return all_right ? 0 : 1;
}
