#include "optim/gradients.h"

#include <cmath>

#include "primitives.h"

namespace tapelaws::optim {
namespace {

double read_scalar(const Array& scalar) {
  float narrow;
  double wide;
  if (scalar.dtype() == Dtype::float64) return scalar.copy_to_host(&wide), wide;
  return scalar.copy_to_host(&narrow), narrow;
}

// Each gradient's terms are a `fast` sum. Those are folded in order for each dtype, and the two added.
template <class Terms>
double total(const std::vector<Array>& gradients, Terms terms_of) {
  Array totals[2];
  for (const Array& gradient : gradients) {
    if (!gradient) continue;
    Array& held = totals[gradient.dtype() == Dtype::float64];
    const Array part = sum(Profile::fast, terms_of(gradient), kAllAxes, {});
    held = held ? accumulated(held, part.on(held.device())) : part;
  }
  return (totals[0] ? read_scalar(totals[0]) : 0) + (totals[1] ? read_scalar(totals[1]) : 0);
}

}  // namespace

double sum_of_squares(const std::vector<Array>& gradients) {
  return total(gradients, [](const Array& g) { return map(Map::mul, g.shape(), {g, g}); });
}

// g - g is zero if g is finite, and otherwise NaN.
bool all_finite(const std::vector<Array>& gradients) {
  return !std::isnan(total(gradients, [](const Array& g) { return map(Map::sub, g.shape(), {g, g}); }));
}

std::vector<Array> scaled(const std::vector<Array>& gradients, double factor) {
  std::vector<Array> results;
  for (const Array& g : gradients)
    results.push_back(g ? map(Map::mul_scalar, g.shape(), {g}, factor) : Array());
  return results;
}

}  // namespace tapelaws::optim
