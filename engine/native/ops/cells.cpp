// Ops that work cell by cell.
#include "ops.h"
#include "primitives.h"

namespace tapelaws::ops {
namespace {

using Magnitude = unsigned long long;

// By squaring, from the exponent's lowest bit up.
Array power(Array base, Magnitude exponent, bool negative) {
  if (exponent == 0) return filled_like(base, 1);
  Array result;
  for (;; base = binary(Map::mul, base, base)) {
    if (exponent % 2) result = result ? binary(Map::mul, result, base) : base;
    if ((exponent /= 2) == 0) return negative ? unary(Map::reciprocal, result) : result;
  }
}

}  // namespace

Recorded add(Profile, const Array& a, const Array& b) {
  return {binary(Map::add, a, b), [](Pullback& p) {
            p.send(0, [&] { return p.gradient; });
            p.send(1, [&] { return p.gradient; });
          }};
}

Recorded sub(Profile, const Array& a, const Array& b) {
  return {binary(Map::sub, a, b), [](Pullback& p) {
            p.send(0, [&] { return p.gradient; });
            p.send(1, [&] { return unary(Map::neg, p.gradient); });
          }};
}

Recorded mul(Profile, const Array& a, const Array& b) {
  return {binary(Map::mul, a, b), [](Pullback& p) {
            p.send(0, [&] { return binary(Map::mul, p.gradient, p.operand(1)); });
            p.send(1, [&] { return binary(Map::mul, p.gradient, p.operand(0)); });
          }};
}

Recorded div(Profile, const Array& a, const Array& b) {
  return {binary(Map::div, a, b), [](Pullback& p) {
            p.send(0, [&] { return binary(Map::div, p.gradient, p.operand(1)); });
            p.send(1,
                   [&] { return map(Map::div_vjp, p.value.shape(), {p.gradient, p.operand(1), p.value}); });
          }};
}

Recorded neg(Profile, const Array& x) {
  return {unary(Map::neg, x), [](Pullback& p) { p.send(0, [&] { return unary(Map::neg, p.gradient); }); }};
}

Recorded relu(Profile, const Array& x) {
  return {unary(Map::relu, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::relu_vjp, p.operand(0), p.gradient); }); }};
}

Recorded sqrt(Profile, const Array& x) {
  return {unary(Map::sqrt, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::sqrt_vjp, p.value, p.gradient); }); }};
}

Recorded exp(Profile, const Array& x) {
  return {unary(Map::exp, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::mul, p.gradient, p.value); }); }};
}

Recorded log(Profile, const Array& x) {
  return {unary(Map::log, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::div, p.gradient, p.operand(0)); }); }};
}

Recorded tanh(Profile, const Array& x) {
  return {unary(Map::tanh, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::tanh_vjp, p.value, p.gradient); }); }};
}

Recorded gelu(Profile, const Array& x) {
  return {unary(Map::gelu, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::gelu_vjp, p.operand(0), p.gradient); }); }};
}

Recorded pow(Profile, const Array& x, Index exponent) {
  const bool negative = exponent < 0;
  const Magnitude size = negative ? -Magnitude(exponent) : exponent;
  return {power(x, size, negative), [=](Pullback& p) {
            p.send(0, [&] {
              if (exponent == 0) return filled_like(p.gradient, 0);
              const Array lower = power(p.operand(0), negative ? size + 1 : size - 1, negative);
              return map(Map::pow_vjp, lower.shape(), {lower, p.gradient}, exponent);
            });
          }};
}

}  // namespace tapelaws::ops
