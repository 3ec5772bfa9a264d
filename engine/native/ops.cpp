#include "ops.h"

#include "primitives.h"
#include "refusal.h"

namespace tapelaws::ops {
namespace {

Array unary(Map kind, const Array& x, double scalar = 0) { return map(kind, x.shape(), {x}, scalar); }

Array binary(Map kind, const Array& a, const Array& b) {
  return map(kind, broadcast(a.shape(), b.shape()), {a, b});
}

Array total_over(Profile profile, const Array& terms, Index count) {
  return unary(Map::div_scalar, tapelaws::sum(profile, terms, kAllAxes, {}), count);
}

void require_targets(const Shape& logits, const std::vector<Index>& targets) {
  if (logits.rank() != 2) refuse("NotLogits", "logits need 2 axes (rows, classes), not shape ", logits);
  const Index rows = logits[0], classes = logits[1];
  if (Index(targets.size()) != rows) {
    refuse("TargetOutOfRange", "there are ", targets.size(), " targets for ", rows, " rows");
  }
  for (Index row = 0; row < rows; ++row) {
    if (targets[row] < 0 || targets[row] >= classes) {
      refuse("TargetOutOfRange", "row ", row, " has target ", targets[row], ", but there are ", classes,
             " classes");
    }
  }
}

// A NaN that the maximum passes over still reaches the whole row, through the sum.
Array log_probabilities(Profile profile, const Array& logits) {
  const Array most = row_max(logits);
  const Array sums = tapelaws::sum(profile, binary(Map::shifted_exp, logits, most), 1 << 1, most.shape());
  return map(Map::log_probability, logits.shape(), {logits, most, unary(Map::log, sums)});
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

Recorded relu(Profile, const Array& x) {
  return {unary(Map::relu, x),
          [](Pullback& p) { p.send(0, [&] { return binary(Map::relu_vjp, p.operand(0), p.gradient); }); }};
}

Recorded sum(Profile profile, const Array& x, const std::vector<Index>& axes, bool keep_axes) {
  const AxisSet set = axis_set(axes, x.shape().rank());
  const auto vjp = [](Pullback& p) {
    const Shape &shape = p.operand(0).shape(), kept = reduced(shape, p.recorded.axes, true);
    p.send(0, [&] { return map(Map::copy, shape, {{p.gradient, kept}}); });
  };
  return {tapelaws::sum(profile, x, set, reduced(x.shape(), set, keep_axes)), vjp, {}, {}, set};
}

Recorded matmul(Profile profile, const Array& a, const Array& b) {
  return {product(profile, {a}, {b}), [](Pullback& p) {
            p.send(0, [&] { return product(p.profile, {p.gradient}, {p.operand(1), true}); });
            p.send(1, [&] { return product(p.profile, {p.operand(0), true}, {p.gradient}); });
          }};
}

Recorded matmul_nt(Profile profile, const Array& x, const Array& w) {
  return {product(profile, {x}, {w, true}), [](Pullback& p) {
            p.send(0, [&] { return product(p.profile, {p.gradient}, {p.operand(1)}); });
            p.send(1, [&] { return product(p.profile, {p.gradient, true}, {p.operand(0)}); });
          }};
}

Recorded mse_loss(Profile profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    const Shape shape = broadcast(p.operand(0).shape(), p.operand(1).shape());
    for (int side : {0, 1}) {
      p.send(side, [&] {
        return map(Map::squared_error_vjp, shape, {p.operand(side), p.operand(1 - side), p.gradient},
                   2.0 / shape.cells());
      });
    }
  };
  const Array squares = binary(Map::squared_error, a, b);
  return {total_over(profile, squares, squares.cells()), vjp};
}

Recorded cross_entropy(Profile profile, const Array& logits, const std::vector<Index>& targets) {
  const Shape& shape = logits.shape();
  require_targets(shape, targets);
  const auto vjp = [](Pullback& p) {
    const Array& log_p = p.recorded.saved;
    const Array q = unary(Map::neg, unary(Map::div_scalar, p.gradient, log_p.shape()[0]));
    const Array row_sum = log_p.shape()[1] == 1 ? q : unary(Map::add_scalar, q, 0);
    p.send(0, [&] { return at_targets(q, p.recorded.indices, log_p.shape()); });
    p.send(0, [&] { return binary(Map::log_probability_vjp, log_p, row_sum); });
  };
  const Array classes = Array::from_host(logits.device(), Dtype::int64, {shape[0]}, targets.data());
  const Array log_p = log_probabilities(profile, logits);
  return {total_over(profile, at_targets(unary(Map::neg, log_p), classes, shape), shape[0]), vjp, log_p,
          classes};
}

}  // namespace tapelaws::ops
