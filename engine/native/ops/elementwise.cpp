// Ops that work element by element.
#include "ops.h"
#include "pullback.h"

namespace tapelaws::ops {
namespace {

using Magnitude = unsigned long long;

// By squaring, from the exponent's lowest bit up.
Array whole_power(Array base, Magnitude exponent, bool negative) {
  if (exponent == 0) return filled_like(base, 1);
  Array result;
  for (;; base = binary(Map::mul, base, base)) {
    if (exponent % 2) result = result ? binary(Map::mul, result, base) : base;
    if ((exponent /= 2) == 0) return negative ? unary(Map::reciprocal, result) : result;
  }
}

void send_nothing(Pullback&) {}

void add_vjp(Pullback& p) {
  p.send(0, [&] { return p.gradient; });
  p.send(1, [&] { return std::move(p.gradient); });
}

// In a chain, arithmetic costs less than to write its result to memory and read it back.
Recorded arithmetic(Recorded recorded) {
  recorded.is_cheap = recorded.value.device().chains(recorded.value.elements());
  return recorded;
}

// An op on one tensor, whose VJP is a map of one value and the gradient.
template <Map kVjp, int kRead>
Recorded function_of(Map function, const Array& x) {
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] { return p.last_map(kVjp, {kRead == kResult ? p.result() : p.operand(0), p.gradient}); });
  };
  return {unary(function, x), vjp, kRead == kResult ? &kReadsResult : &kReadsOperand};
}

}  // namespace

Recorded add(Profile, const Array& a, const Array& b) {
  return arithmetic({binary(Map::add, a, b), add_vjp});
}

Recorded add_over(Profile profile, const Array& a, const Array& b) {
  if (broadcast(a.shape(), b.shape()) != a.shape()) return add(profile, a, b);
  Array sum = reused(a);
  map_into(sum, Map::add, {a, b});
  return {std::move(sum), add_vjp};
}

Recorded sub(Profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] { return p.gradient; });
    p.send(1, [&] { return p.last_map(Map::neg, {p.gradient}); });
  };
  return arithmetic({binary(Map::sub, a, b), vjp});
}

Recorded mul(Profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    p.send_product(0, 1);
    p.send_product(1, 0);
  };
  return arithmetic({binary(Map::mul, a, b), vjp, &kEachReadsTheOther});
}

Recorded div(Profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] { return binary(Map::div, p.gradient, p.operand(1)); });
    p.send(1, [&] { return p.last_map(Map::div_vjp, {p.gradient, p.operand(1), p.result()}); });
  };
  static const Reads reads{{0, 1}, {1, 1}, {1, kResult}};
  return arithmetic({binary(Map::div, a, b), vjp, &reads});
}

Recorded neg(Profile, const Array& x) {
  return arithmetic({unary(Map::neg, x),
                     [](Pullback& p) { p.send(0, [&] { return p.last_map(Map::neg, {p.gradient}); }); }});
}

Recorded less(Profile, const Array& a, const Array& b) { return {binary(Map::less, a, b), send_nothing}; }
Recorded less_equal(Profile, const Array& a, const Array& b) {
  return {binary(Map::less_equal, a, b), send_nothing};
}
Recorded equal(Profile, const Array& a, const Array& b) { return {binary(Map::equal, a, b), send_nothing}; }

Recorded where(Profile, const Array& condition, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    const Array &g = p.gradient, zero = g.sibling({});
    map_into(zero, Map::fill, {}, 0);
    p.send(1, [&] { return map(Map::where, g.shape(), {p.operand(0), g, zero}); });
    p.send(2, [&] { return p.last_map(Map::where, {p.operand(0), zero, g}); });
  };
  static const Reads reads{{1, 0}, {2, 0}};
  const Shape shape = broadcast(broadcast(condition.shape(), a.shape()), b.shape());
  return {map(Map::where, shape, {condition, a, b}), vjp, &reads};
}

// The result is at most 0 just where x is, and the next op usually keeps it anyway.
Recorded relu(Profile, const Array& x) { return function_of<Map::relu_vjp, kResult>(Map::relu, x); }
Recorded sqrt(Profile, const Array& x) { return function_of<Map::sqrt_vjp, kResult>(Map::sqrt, x); }
Recorded exp(Profile, const Array& x) { return function_of<Map::mul, kResult>(Map::exp, x); }
Recorded log(Profile, const Array& x) { return function_of<Map::log_vjp, 0>(Map::log, x); }
Recorded tanh(Profile, const Array& x) { return function_of<Map::tanh_vjp, kResult>(Map::tanh, x); }
Recorded gelu(Profile, const Array& x) { return function_of<Map::gelu_vjp, 0>(Map::gelu, x); }

Recorded sin(Profile, const Array& x) { return function_of<Map::sin_vjp, 0>(Map::sin, x); }
Recorded cos(Profile, const Array& x) { return function_of<Map::cos_vjp, 0>(Map::cos, x); }
Recorded erf(Profile, const Array& x) { return function_of<Map::erf_vjp, 0>(Map::erf, x); }
Recorded log1p(Profile, const Array& x) { return function_of<Map::log1p_vjp, 0>(Map::log1p, x); }
Recorded expm1(Profile, const Array& x) { return function_of<Map::expm1_vjp, 0>(Map::expm1, x); }

Recorded power(Profile, const Array& base, const Array& exponent) {
  const auto vjp = [](Pullback& p) {
    const Array& g = p.gradient;
    p.send(0, [&] {
      const Array safe = binary(Map::power_base, p.operand(0), p.operand(1));
      const Array lower = binary(Map::power, safe, unary(Map::add_scalar, p.operand(1), -1));
      return binary(Map::mul, g, binary(Map::mul, p.operand(1), lower));
    });
    p.send(1, [&] {
      const Array logarithm = unary(Map::log, binary(Map::power_log_base, p.operand(0), p.operand(1)));
      return binary(Map::mul, g, binary(Map::mul, p.result(), logarithm));
    });
  };
  static const Reads reads{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, kResult}};
  return {binary(Map::power, base, exponent), vjp, &reads};
}

Recorded cast(Profile, const Array& x, Dtype dtype) {
  return {converted(x, dtype),
          [from = x.dtype()](Pullback& p) { p.send(0, [&] { return converted(p.gradient, from); }); }};
}

Recorded pow(Profile, const Array& x, Index exponent) {
  const bool negative = exponent < 0;
  const Magnitude size = negative ? -Magnitude(exponent) : exponent;
  const auto vjp = [=](Pullback& p) {
    p.send(0, [&] {
      if (exponent == 0) return filled_like(p.gradient, 0);
      const Array lower = whole_power(p.operand(0), negative ? size + 1 : size - 1, negative);
      return p.last_map(Map::pow_vjp, {lower, p.gradient}, exponent);
    });
  };
  return {whole_power(x, size, negative), vjp, &kReadsOperand};
}

}  // namespace tapelaws::ops
