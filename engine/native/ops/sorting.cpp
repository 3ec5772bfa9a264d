// Sorting. The order is found on the host, and the elements are then moved on their device.
#include <algorithm>
#include <numeric>

#include "ops.h"
#include "pullback.h"
#include "refusal.h"

namespace tapelaws::ops {
namespace {

// For each element of the sorted keys, the flat position that it comes from.
Integers stable_order(const Array& keys, bool descending) {
  std::vector<double> on_host(keys.elements());
  converted(keys, Dtype::float64).copy_to_host(on_host.data());
  const auto comes_first = [&](Index i, Index j) {
    const double a = on_host[descending ? j : i], b = on_host[descending ? i : j];
    return a < b || (a == a && b != b);
  };
  Integers order(keys.elements());
  std::iota(order.begin(), order.end(), 0);
  const Index length = keys.shape().from_end(1);
  for (auto row = order.begin(); row != order.end(); row += length)
    std::stable_sort(row, row + length, comes_first);
  return order;
}

Integers inverted(const Integers& order) {
  Integers places(order.size());
  for (size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  return places;
}

Array reordered(const Array& x, const Integers& order) {
  return gather(x.reshaped({x.elements()}), 0, order).reshaped(x.shape());
}

}  // namespace

Recorded sort_by(Profile, const Array& x, const Array& keys, bool descending, bool inverse) {
  axis_index(-1, x.shape().rank());  // For its error.
  if (keys.shape() != x.shape())
    refuse("ShapeMismatch", "shapes ", x.shape(), " and ", keys.shape(), " differ");
  Integers order = stable_order(keys, descending);
  if (inverse) order = inverted(order);
  return {reordered(x, order),
          [order](Pullback& p) { p.send(0, [&] { return reordered(p.gradient, inverted(order)); }); }};
}

}  // namespace tapelaws::ops
