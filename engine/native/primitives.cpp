#include "primitives.h"

#include <numeric>

#include "chain.h"
#include "kernels/walk.h"
#include "refusal.h"

namespace tapelaws {
namespace {

Index rows_of(Matrices m) { return m.array.shape().from_end(m.transposed ? 1 : 2); }
Index columns_of(Matrices m) { return m.array.shape().from_end(m.transposed ? 2 : 1); }
Index row_stride(Matrices m) { return m.transposed ? 1 : columns_of(m); }
Index column_stride(Matrices m) { return m.transposed ? rows_of(m) : 1; }
Shape batch_of(const Shape& shape) { return shape.leading(shape.rank() - 2); }

Array reduce(Reduction reduction, const Array& x, AxisSet axes, const Shape& shape) {
  Array out = x.sibling(shape);
  if (x.elements() == 0) {
    map_into(out, Map::fill, {}, 0);
    return out;
  }
  for (Array terms = x;; axes = 1 << 1) {
    const Index length = terms.elements() / out.elements();
    const Index blocks = reduction == Reduction::fold ? 1 : pieces(length, kSumBlock);
    Array parts = blocks == 1 ? out : x.sibling({out.elements(), blocks});
    x.device().reduce(reduction, x.dtype(),
                      {parts.data(), terms.data(), out.elements(), length, blocks,
                       axes_walk(terms.shape(), ~axes), axes_walk(terms.shape(), axes)});
    if (blocks == 1) return out;
    terms = std::move(parts);
  }
}

const Index* integers_of(const Array& array) { return static_cast<const Index*>(array.data()); }

IndexArgs index_args(const Array& out, const Array& in, int axis, const Index* picks, const Index* starts) {
  const Shape& shape = out.shape();
  return {out.data(),       in.data(),         picks, starts, shape.leading(axis).elements(), shape[axis],
          in.shape()[axis], shape.stride(axis)};
}

}  // namespace

void map_by_walk(const Array& out, Map map, std::initializer_list<Input> inputs, double scalar) {
  if (out.elements() == 0) return;
  MapArgs args{};
  args.scalar = scalar;
  args.elements = out.elements();
  // Most maps are one flat loop, and on small tensors building a general walk would cost more than that.
  args.walk.rank = 1;
  args.walk.extent[0] = out.elements();
  bool flat = true;
  const Shape* shapes[kMaxInputs];
  const Array* arrays[kMaxInputs];
  int count = 0;
  for (const Input& input : inputs) {
    flat &= input.array.elements() == out.elements() || input.array.elements() == 1;
    arrays[count] = &input.array;
    args.walk.stride[count][0] = input.array.elements() != 1;
    shapes[count++] = &input.shape;
  }
  if (!flat) args.walk = broadcast_walk(out.shape(), shapes, count);
  if (out.device().chains(out.elements())) return join_chain(map, args, out, arrays, count);
  args.out = out.data();
  for (int i = 0; i < count; ++i) args.in[i] = arrays[i]->data();
  out.device().map(map, out.dtype(), args);
}

Array map(Map map, const Shape& shape, std::initializer_list<Input> inputs, double scalar) {
  Array out = inputs.begin()->array.sibling(shape);
  map_into(out, map, inputs, scalar);
  return out;
}

Array unary(Map kind, const Array& x, double scalar) { return map(kind, x.shape(), {x}, scalar); }

Array converted(const Array& x, Dtype dtype) {
  if (dtype == x.dtype()) return x;
  Array out(x.device(), dtype, x.shape());
  if (out.elements()) x.device().cast(dtype, {out.data(), x.data(), x.elements()});
  return out;
}

Array binary(Map kind, const Array& a, const Array& b) {
  return map(kind, broadcast(a.shape(), b.shape()), {a, b});
}

Array map_rows(RowFunction function, Profile profile, std::initializer_list<Input> inputs, double scalar) {
  const Array& x = inputs.begin()->array;
  return map_rows(x.sibling(x.shape()), function, profile, inputs, scalar);
}

Array map_rows(Array out, RowFunction function, Profile profile, std::initializer_list<Input> inputs,
               double scalar) {
  const Array& x = inputs.begin()->array;
  if (out.elements() == 0) return out;
  const Index columns = x.shape().from_end(1);
  RowArgs args{out.data(), {}, scalar, x.elements() / columns, columns};
  int count = 0;
  for (const Input& input : inputs) args.in[count++] = input.array.data();
  x.device().map_rows(function, profile, x.dtype(), args);
  return out;
}

Array filled_like(const Array& like, double value) {
  Array out = like.sibling(like.shape());
  map_into(out, Map::fill, {}, value);
  return out;
}

Array accumulated(Array held, Array contribution) {
  if (!held) return contribution;
  Array out = held.is_sole_reference() ? held : reused(contribution);
  map_into(out, Map::add, {held, contribution});
  return out;
}

Array sum(Profile profile, const Array& x, AxisSet axes, const Shape& shape) {
  return reduce(profile == Profile::strict ? Reduction::fold : Reduction::tree, x, axes, shape);
}

Array maximum(const Array& x, AxisSet axes, const Shape& shape) {
  return reduce(Reduction::max, x, axes, shape);
}

Array sum_to(Profile profile, const Array& x, const Shape& shape) {
  const int rank = x.shape().rank();
  AxisSet stretched = 0;
  for (int axis = 0; axis < rank; ++axis) stretched |= AxisSet(shape.from_end(rank - axis) == 1) << axis;
  return sum(profile, x, stretched, shape);
}

Shape product_shape(Matrices a, Matrices b) {
  const Shape &left = a.array.shape(), &right = b.array.shape();
  if (left.rank() < 2 || right.rank() < 2) {
    refuse("RankMismatch", "a matrix product needs 2 or more axes on each side, not ", left, " and ", right);
  }
  if (columns_of(a) != rows_of(b)) {
    refuse("InnerDimensionMismatch", "shapes ", left, " and ", right, " have inner extents ", columns_of(a),
           " and ", rows_of(b), ", which differ");
  }
  Shape shape = broadcast(batch_of(left), batch_of(right));
  shape.push(rows_of(a));
  shape.push(columns_of(b));
  shape.require_capacity();
  return shape;
}

Array product(Profile profile, Matrices a, Matrices b) {
  Array out = a.array.sibling(product_shape(a, b));
  const Index rows = rows_of(a), columns = columns_of(b), depth = columns_of(a);
  if (out.elements() == 0 || depth == 0) {
    map_into(out, Map::fill, {}, 0);
    return out;
  }
  const Shape batch = batch_of(out.shape());
  const Shape a_batch = batch_of(a.array.shape()), b_batch = batch_of(b.array.shape());
  const Shape* batches[] = {&a_batch, &b_batch};
  Walk walk = broadcast_walk(batch, batches, 2);
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.stride[0][axis] *= rows * depth;
    walk.stride[1][axis] *= depth * columns;
  }
  out.device().matmul(profile, out.dtype(),
                      {out.data(), a.array.data(), b.array.data(), batch.elements(), rows, columns, depth,
                       row_stride(a), column_stride(a), row_stride(b), column_stride(b), walk});
  return out;
}

Array gram(Profile profile, const Array& x) {
  constexpr Index kBand = 96;
  const Index side = x.shape()[0], depth = x.shape()[1];
  if (!x.device().is_host || side <= kBand || depth == 0) return product(profile, {x}, {x, true});
  Array out = x.sibling({side, side});
  const Array band = x.sibling({side, kBand});
  for (Index first = 0; first < side; first += kBand) {
    const Shape shape{side - first, lesser(kBand, side - first)};
    const void* rows = static_cast<const char*>(x.data()) + first * depth * size_of(x.dtype());
    x.device().matmul(
        profile, x.dtype(),
        {band.data(), rows, rows, 1, shape[0], shape[1], depth, depth, 1, 1, depth, {1, {1}, {}}});
    const Index corner = first * (side + 1);
    copy_elements(shape, out, {corner, {side, 1}}, band, strides_of(shape));
    copy_elements({shape[1], shape[0]}, out, {corner, {side, 1}}, band, {0, {1, shape[1]}});
  }
  return out;
}

Array transposed(const Array& matrices) {
  const Shape& given = matrices.shape();
  const int last = given.rank() - 1;
  const Shape shape = given.with(last - 1, given[last]).with(last, given[last - 1]);
  Strides from = strides_of(given);
  std::swap(from.along[last - 1], from.along[last]);
  Array out = matrices.sibling(shape);
  copy_elements(shape, out, strides_of(shape), matrices, from);
  return out;
}

void copy_elements(const Shape& shape, const Array& out, const Strides& to, const Array& in,
                   const Strides& from) {
  if (shape.elements() == 0) return;
  out.device().copy(out.dtype(), {out.data(), in.data(), to.start, from.start, shape.elements(),
                                  strided_walk(shape, from, to)});
}

Array integers_on(Device& device, const std::vector<Index>& integers) { return table_on(device, integers); }

Array gather(const Array& x, int axis, const std::vector<Index>& indices) {
  Array out = x.sibling(x.shape().with(axis, indices.size()));
  if (out.elements() == 0) return out;
  const Array picks = integers_on(x.device(), indices);
  x.device().gather(x.dtype(), index_args(out, x, axis, integers_of(picks), nullptr));
  return out;
}

Array scatter_add(const Array& x, int axis, const std::vector<Index>& indices, Index extent) {
  Array out = x.sibling(x.shape().with(axis, extent));
  if (out.elements() == 0) return out;
  // A stable counting sort by target. One list holds the starts and then the picks, to be uploaded at once.
  std::vector<Index> plan(extent + 1 + indices.size());
  for (Index target : indices) ++plan[target];
  std::partial_sum(plan.begin(), plan.begin() + extent + 1, plan.begin());
  for (Index j = indices.size() - 1; j >= 0; --j) plan[extent + 1 + --plan[indices[j]]] = j;
  const Array starts = integers_on(x.device(), plan);
  x.device().scatter_add(x.dtype(),
                         index_args(out, x, axis, integers_of(starts) + extent + 1, integers_of(starts)));
  return out;
}

Array at_targets(const Array& source, const Array& targets, const Shape& shape) {
  Array out = source.sibling(shape);
  if (out.elements() == 0) return out;
  out.device().at_targets(out.dtype(), {out.data(), source.data(), integers_of(targets), shape[0], shape[1],
                                        source.shape().rank() != 0});
  return out;
}

}  // namespace tapelaws
