// Ops that combine many elements into one: reductions and matrix products.
#include "ops.h"
#include "pullback.h"
#include "refusal.h"

namespace tapelaws::ops {
namespace {

Index terms_in_each(const Shape& shape, AxisSet axes) { return reduced(shape, ~axes, false).elements(); }

// Copies a reduction's gradient along the axes that it removed.
Array spread(const Array& gradient, const Shape& shape, AxisSet axes) {
  return map(Map::copy, shape, {{gradient, reduced(shape, axes, true)}});
}

}  // namespace

Recorded sum(Profile profile, const Array& x, const Integers& listed, bool keep_axes) {
  const AxisSet axes = axis_set(listed, x.shape().rank());
  return {tapelaws::sum(profile, x, axes, reduced(x.shape(), axes, keep_axes)),
          [=](Pullback& p) { p.send(0, [&] { return spread(p.gradient, p.shape(0), axes); }); }};
}

Recorded mean(Profile profile, const Array& x, const Integers& listed, bool keep_axes) {
  const AxisSet axes = axis_set(listed, x.shape().rank());
  const Index count = terms_in_each(x.shape(), axes);
  return {unary(Map::div_scalar, sum(profile, x, listed, keep_axes).value, count), [=](Pullback& p) {
            p.send(0, [&] { return spread(unary(Map::div_scalar, p.gradient, count), p.shape(0), axes); });
          }};
}

Recorded max(Profile, const Array& x, const Integers& listed, bool keep_axes) {
  const AxisSet axes = axis_set(listed, x.shape().rank());
  if (terms_in_each(x.shape(), axes) == 0) {
    refuse("EmptyReduction", "there is no maximum over an empty axis of shape ", x.shape());
  }
  const auto vjp = [=](Pullback& p) {
    p.send(0, [&] {
      const Array& x = p.operand(0);
      const Shape kept = reduced(x.shape(), axes, true);
      const Array ties = map(Map::is_tie, x.shape(), {x, {p.result(), kept}});
      const Array share =
          binary(Map::div, p.gradient, tapelaws::sum(Profile::fast, ties, axes, p.gradient.shape()));
      return map(Map::max_vjp, x.shape(), {x, {p.result(), kept}, {share, kept}});
    });
  };
  static const Reads reads{{0, 0}, {0, kResult}};
  return {maximum(x, axes, reduced(x.shape(), axes, keep_axes)), vjp, &reads};
}

Recorded matmul(Profile profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] { return product(p.profile, {p.gradient}, {p.operand(1), true}); });
    p.send(1, [&] { return product(p.profile, {p.operand(0), true}, {p.gradient}); });
  };
  return {product(profile, {a}, {b}), vjp, &kEachReadsTheOther};
}

Recorded matmul_nt(Profile profile, const Array& x, const Array& w) {
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] { return product(p.profile, {p.gradient}, {p.operand(1)}); });
    p.send(1, [&] { return product(p.profile, {p.gradient, true}, {p.operand(0)}); });
  };
  return {product(profile, {x}, {w, true}), vjp, &kEachReadsTheOther};
}

}  // namespace tapelaws::ops
