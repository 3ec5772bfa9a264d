// Ops on whole rows, and the losses.
#include <cmath>

#include "ops.h"
#include "pullback.h"
#include "refusal.h"

namespace tapelaws::ops {
namespace {

Array total_over(Profile profile, const Array& terms, Index count) {
  return unary(Map::div_scalar, tapelaws::sum(profile, terms, kAllAxes, {}), count);
}

// The terms of the loss: each row's element at its target, among zeros that place it in the `fast` tree.
Array terms_at_targets(Profile profile, const Array& log_p, const Array& classes, Integers targets) {
  if (profile == Profile::fast) return at_targets(log_p, classes, log_p.shape());
  // A fold is never -0.0, so adding the zeros would change nothing, and it is slow.
  for (size_t row = 0; row < targets.size(); ++row) targets[row] += row * log_p.shape()[1];
  return gather(log_p.reshaped({log_p.elements()}), 0, targets);
}

void require_targets(const Shape& logits, const Integers& targets) {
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

}  // namespace

Recorded softmax(Profile profile, const Array& x) {
  axis_index(-1, x.shape().rank());  // Refuses a 0-d tensor.
  const auto vjp = [](Pullback& p) {
    p.send(0, [&] {
      return map_rows(reused(p.gradient), RowFunction::softmax_vjp, p.profile, {p.result(), p.gradient});
    });
  };
  return {map_rows(RowFunction::softmax, profile, {x}), vjp, &kReadsResult};
}

Recorded layer_norm(Profile profile, const Array& x, const Array& weight, const Array& bias, double eps) {
  const Shape row{x.shape()[axis_index(-1, x.shape().rank())]};
  if (weight.shape() != row || bias.shape() != row) {
    refuse("ShapeMismatch", "the weight and bias for shape ", x.shape(), " must have shape ", row, ", not ",
           weight.shape(), " and ", bias.shape());
  }
  if (!(eps >= 0) || std::isinf(eps))
    refuse("InvalidArgument", "eps must be finite and not negative, not ", eps);
  const auto vjp = [=](Pullback& p) {
    const Array& g = p.gradient;
    p.send(0, [&] {
      return map_rows(RowFunction::layer_norm_vjp, p.profile, {p.operand(0), p.operand(1), g}, eps);
    });
    p.send(1,
           [&] { return map_rows(RowFunction::layer_norm_weight_terms, p.profile, {p.operand(0), g}, eps); });
    p.send(2, [&] { return g; });
  };
  static const Reads reads{{0, 0}, {0, 1}, {1, 0}};
  Recorded recorded{map_rows(RowFunction::layer_norm, profile, {x, weight, bias}, eps), vjp, &reads};
  recorded.is_cheap = true;
  return recorded;
}

Recorded mse_loss(Profile profile, const Array& a, const Array& b) {
  const auto vjp = [](Pullback& p) {
    const Shape shape = broadcast(p.shape(0), p.shape(1));
    for (int side : {0, 1}) {
      p.send(side, [&] {
        return map(Map::squared_error_vjp, shape, {p.operand(side), p.operand(1 - side), p.gradient},
                   2.0 / shape.elements());
      });
    }
  };
  static const Reads reads{{0, 0}, {0, 1}, {1, 0}, {1, 1}};
  const Array squares = binary(Map::squared_error, a, b);
  return {total_over(profile, squares, squares.elements()), vjp, &reads};
}

Recorded cross_entropy(Profile profile, const Array& logits, const Integers& targets) {
  const Shape& shape = logits.shape();
  require_targets(shape, targets);
  const Array classes = integers_on(logits.device(), targets);
  const Array log_p = map_rows(RowFunction::log_softmax, profile, {logits});
  const auto vjp = [=](Pullback& p) {
    const Array q = unary(Map::neg, unary(Map::div_scalar, p.gradient, log_p.shape()[0]));
    const Array row_sum = log_p.shape()[1] == 1 ? q : unary(Map::add_scalar, q, 0);
    p.send(0, [&] { return at_targets(q, classes, log_p.shape()); });
    p.send_onto(0, [&](const Array& sum, const Array& held) {
      map_into(sum, Map::log_probability_vjp, {log_p, row_sum, held});
    });
  };
  // Negating the sum gives the bits of negating each term, once adding +0.0 has settled the sign of a zero.
  const Array loss = total_over(profile, terms_at_targets(profile, log_p, classes, targets), -shape[0]);
  return {unary(Map::add_scalar, loss, 0), vjp};
}

}  // namespace tapelaws::ops
