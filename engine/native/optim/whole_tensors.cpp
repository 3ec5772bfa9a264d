#include "optim/whole_tensors.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "optim/gradients.h"
#include "optim/host_math.h"
#include "primitives.h"

namespace tapelaws::optim {
namespace {

// held * keep + x * take, where an absent `held` is zeros.
Array blend(const Array& held, double keep, const Array& x, double take) {
  if (held) require_fit("buffer", held, x);
  const Array out = held ? unary(Map::mul_scalar, held.on(x.device()), keep) : filled_like(x, 0 * keep);
  map_into(out, Map::add_scaled, {out, x}, take);
  return out;
}

// A plain descent, after any decoupled decay.
Prescription plain_descent(const Prescription& usual, double size) {
  Prescription p = usual;
  p.flags &= kDecayValue;
  p.scalars.size = size;
  return p;
}

double rms(const Array& x) { return std::sqrt(sum_of_squares({x}) / x.elements()); }

Array mean(const Array& x, int axis) {
  const Array total = sum(Profile::fast, x, 1u << axis, x.shape().with(axis, 1));
  return unary(Map::div_scalar, total, x.shape()[axis]);
}

// The axes of the rows and of the columns.
std::optional<std::pair<int, int>> factored_axes(const Optimizer& o, const Shape& shape) {
  if (shape.rank() < 2) return {};
  std::vector<int> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (o.factor_longest_axes)
    std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return shape[a] < shape[b]; });
  const int a = axes[axes.size() - 2], b = axes.back();
  if (std::min(shape[a], shape[b]) < o.min_dim_size_to_factor) return {};
  return std::minmax(a, b);
}

// Sets the direction, which is g over the root of its estimated square, and the buffers behind that.
void normalise(const Optimizer& o, const Member& member, const Array& g, Index step, Descent& descent) {
  constexpr int kV = 1, kColumns = 2;
  const double eps = o.eps.value_or(g.dtype() == Dtype::float32 ? FLT_EPSILON : DBL_EPSILON);
  const double least = o.eps_added ? 0 : eps, decay = 1 - real_power(step, o.beta2_decay);
  const auto average = [&](int buffer, const Array& x) {
    return descent.buffers[buffer] = blend(member.buffers[buffer], decay, x, 1 - decay);
  };
  // The squares' memory later holds the direction.
  const Array& work = descent.direction = unary(Map::square_plus, g, o.eps_added ? eps : 0);
  if (const auto axes = factored_axes(o, g.shape())) {
    const Array rows = average(kV, mean(work, axes->second)),
                columns = average(kColumns, mean(work, axes->first));
    const Array shares = binary(Map::div, rows, unary(Map::at_least, mean(rows, axes->first), least));
    map_into(work, Map::over_product, {g, unary(Map::sqrt, shares), unary(Map::sqrt, columns)}, least);
  } else {
    map_into(work, Map::sqrt, {average(kV, work)});
    map_into(work, Map::over_product, {g, work, filled_like(g.sibling({}), 1)}, least);
  }
}

Descent adafactor(const Optimizer& o, const Prescription& usual, const Member& member, const Array& g) {
  Descent descent{{}, usual};
  if (g.elements() == 0) return descent;
  const Index step = usual.after.steps;
  const double lr = usual.scalars.size;
  const bool shrinks = usual.flags & kDecayValue;
  double size = lr;
  if (o.relative_step)
    size = std::min(o.warmup_init ? 1e-6 * step : o.ignores_lr ? 0.01 : lr, 1 / std::sqrt(step));
  if (o.scale_parameter) {
    const Array p = member.parameter->value;
    size *= std::max(rms(shrinks && o.scale_after_decay ? unary(Map::mul_scalar, p, o.shrinking(lr)) : p),
                     o.least_scale);
  }
  normalise(o, member, g, step, descent);
  descent.prescription = plain_descent(usual, size / std::max(rms(descent.direction) / o.d, 1.0));
  Scalars<double>& k = descent.prescription.scalars;
  if (shrinks && o.decay_with_step_size) k.decay = o.shrinking(size);
  if (o.momentum != 0) {
    descent.prescription.flags |= kMomentum | kDampenFirst;
    k.take_first = 1 - o.momentum;
    std::swap(k.size, k.inner_size);
  }
  return descent;
}

// It writes over `u`.
Array orthogonalised(const Optimizer& o, Array u) {
  const auto [a, b, c] = o.ns_coefficients;
  const Array norm = unary(Map::sqrt, sum(Profile::fast, binary(Map::mul, u, u), kAllAxes, {}));
  map_into(u, Map::div, {u, unary(o.eps_added ? Map::add_scalar : Map::at_least, norm, *o.eps)});
  const bool is_tall = u.shape()[0] > u.shape()[1];
  Array x = is_tall ? transposed(u) : u;
  u = {};
  for (Index i = 0; i < o.ns_steps; ++i) {
    // It is symmetric, so its square is its own Gram matrix.
    const Array square = gram(Profile::fast, x), update = gram(Profile::fast, square);
    map_into(update, Map::mul_scalar, {update}, c);
    map_into(update, Map::add_scaled, {update, square}, b);
    Array next = product(Profile::fast, {update}, {x});
    map_into(next, Map::add_scaled, {next, x}, a);
    x = std::move(next);
  }
  return is_tall ? transposed(x) : x;
}

double shape_factor(const Optimizer& o, const Shape& shape) {
  const double outputs = shape.from_end(o.inputs_first ? 1 : 2),
               inputs = shape.from_end(o.inputs_first ? 2 : 1);
  if (o.adjust_lr_fn == ShapeFactor::match_rms_adamw) return 0.2 * std::sqrt(std::max(outputs, inputs));
  return o.adjust_lr_fn == ShapeFactor::unscaled ? 1 : std::sqrt(std::max(1.0, outputs / inputs));
}

Descent muon(const Optimizer& o, const Prescription& usual, const Member& member, const Array& g) {
  const Shape& shape = g.shape();
  const double now = o.correction(o.momentum, usual.after.steps),
               following = o.correction(o.momentum, usual.after.steps + 1);
  const double share = o.momentum_as_sum ? 1 : 1 - o.momentum, lr = usual.scalars.size;
  const Array m = blend(member.buffers[0], o.momentum, g, share);
  Array u =
      o.nesterov ? blend(m, o.momentum / following, g, share / now) : unary(Map::mul_scalar, m, 1 / now);
  if (shape.rank() < 2 || u.elements() == 0) return {u, plain_descent(usual, lr), {m}};
  u = orthogonalised(o, std::exchange(u, {}).reshaped({shape[0], shape.stride(0)}));
  return {u.reshaped(shape), plain_descent(usual, lr * shape_factor(o, shape)), {m}};
}

}  // namespace

Descent descent_of(const Optimizer& optimizer, const Prescription& usual, const Member& member, Array g) {
  if (usual.flags & kMaximize) g = unary(Map::neg, g);
  if (usual.flags & kDecayGradient)
    g = map(Map::add_scaled, g.shape(), {g, member.parameter->value}, optimizer.weight_decay);
  return (optimizer.kind == Kind::muon ? muon : adafactor)(optimizer, usual, member, g);
}

}  // namespace tapelaws::optim
