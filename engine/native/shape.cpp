#include "shape.h"

#include <algorithm>

#include "refusal.h"

namespace tapelaws {
namespace {

constexpr Index kMaxElements = Index(1) << 48;

// Adds an inner axis. It merges with the one before where every input steps evenly over both.
void append_axis(Walk& walk, Index extent, const Index (&strides)[kMaxInputs]) {
  if (extent == 1) return;
  const Index last = walk.rank - 1;
  bool merges = true;
  for (int input = 0; input < kMaxInputs; ++input) {
    merges &= walk.extent[last] == 1 || walk.stride[input][last] == strides[input] * extent;
  }
  if (!merges) walk.extent[walk.rank++] = 1;
  walk.extent[walk.rank - 1] *= extent;
  for (int input = 0; input < kMaxInputs; ++input) walk.stride[input][walk.rank - 1] = strides[input];
}

Walk single_step() { return Walk{1, {1}, {}}; }

// The stride of the axis that is `count` from the end, or 0 if it is stretched.
Index stride_from_end(const Shape& shape, int count) {
  return shape.from_end(count) == 1 ? 0 : shape.stride(shape.rank() - count);
}

}  // namespace

Shape Shape::checked(const std::vector<Index>& extents) {
  if (extents.size() > kMaxRank) {
    refuse("RankExceeded", "a tensor may have at most ", kMaxRank, " axes, not ", extents.size());
  }
  Shape shape;
  for (Index extent : extents) shape.push(extent);
  if (std::any_of(shape.begin(), shape.end(), [](Index extent) { return extent < 0; })) {
    refuse("InvalidArgument", "shape ", shape, " has a negative extent");
  }
  shape.require_capacity();
  return shape;
}

Shape Shape::holding(const std::vector<Index>& extents, Index count) {
  const Shape shape = checked(extents);
  if (shape.elements() != count) {
    refuse("ValueCountMismatch", "shape ", shape, " has ", shape.elements(), " elements, but there are ",
           count, " values");
  }
  return shape;
}

Index Shape::elements() const {
  Index elements = 1;
  for (Index extent : *this) elements *= extent;
  return elements;
}

Shape Shape::leading(int rank) const {
  Shape shape = *this;
  shape.rank_ = rank;
  return shape;
}

Shape Shape::with(int axis, Index extent) const {
  Shape shape = *this;
  shape.extents_[axis] = extent;
  shape.require_capacity();
  return shape;
}

Index Shape::stride(int axis) const {
  Index stride = 1;
  while (++axis < rank_) stride *= extents_[axis];
  return stride;
}

void Shape::require_capacity() const {
  Index span = 1;
  for (Index extent : *this) {
    if (extent && (__builtin_mul_overflow(span, extent, &span) || span > kMaxElements)) {
      refuse("CapacityExceeded", "shape ", *this, " spans more than 2^48 elements");
    }
  }
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (int axis = 0; axis < shape.rank(); ++axis) out << (axis ? ", " : "") << shape[axis];
  return out << ']';
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape shape;
  for (int count = std::max(a.rank(), b.rank()); count > 0; --count) {
    const Index m = a.from_end(count), n = b.from_end(count);
    if (m != n && m != 1 && n != 1)
      refuse("IncompatibleBroadcast", "shapes ", a, " and ", b, " do not broadcast");
    shape.push(m == 1 ? n : m);
  }
  shape.require_capacity();
  return shape;
}

int axis_index(Index axis, int rank) {
  if (axis < -rank || axis >= rank) {
    refuse("AxisOutOfBounds", "axis ", axis, " does not exist in a tensor with ", rank, " axes");
  }
  return axis < 0 ? axis + rank : axis;
}

AxisSet axis_set(const std::vector<Index>& axes, int rank) {
  AxisSet set = 0;
  for (Index given : axes) {
    const int axis = rank == 0 && (given == 0 || given == -1) ? 0 : axis_index(given, rank);
    if (set >> axis & 1) refuse("DuplicateAxis", "axis ", axis, " is listed twice");
    set |= 1u << axis;
  }
  return set ? set : kAllAxes;
}

Shape reduced(const Shape& shape, AxisSet axes, bool keep_axes) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool gone = axes >> axis & 1;
    if (!gone || keep_axes) result.push(gone ? 1 : shape[axis]);
  }
  return result;
}

Walk broadcast_walk(const Shape& shape, const Shape* const* inputs, int count) {
  Walk walk = single_step();
  for (int axis = shape.rank(); axis > 0; --axis) {
    Index strides[kMaxInputs] = {};
    for (int input = 0; input < count; ++input) strides[input] = stride_from_end(*inputs[input], axis);
    append_axis(walk, shape.from_end(axis), strides);
  }
  return walk;
}

Strides strides_of(const Shape& shape) {
  Strides strides{};
  for (int axis = 0; axis < shape.rank(); ++axis) strides.along[axis] = shape.stride(axis);
  return strides;
}

Walk strided_walk(const Shape& shape, const Strides& first, const Strides& second) {
  Walk walk = single_step();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    append_axis(walk, shape[axis], {first.along[axis], second.along[axis]});
  }
  return walk;
}

Walk axes_walk(const Shape& shape, AxisSet axes) {
  Walk walk = single_step();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes >> axis & 1) append_axis(walk, shape[axis], {stride_from_end(shape, shape.rank() - axis)});
  }
  return walk;
}

}  // namespace tapelaws
