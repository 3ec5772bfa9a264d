// Shapes, and the loop nests that read one shape as another.
#pragma once

#include <initializer_list>
#include <iosfwd>
#include <vector>

#include "kernels/arguments.h"

namespace tapelaws {

// Bit i is set if axis i belongs to the set.
using AxisSet = unsigned;
constexpr AxisSet kAllAxes = ~0u;

class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> extents) {
    for (Index extent : extents) push(extent);
  }
  // Refuses a shape that no tensor may have.
  static Shape checked(const std::vector<Index>& extents);

  int rank() const { return rank_; }
  Index operator[](int axis) const { return extents_[axis]; }
  // Counted from the last axis, which is 1. Beyond the first axis, a shape has extents of 1.
  Index from_end(int count) const { return count <= rank_ ? extents_[rank_ - count] : 1; }
  const Index* begin() const { return extents_; }
  const Index* end() const { return extents_ + rank_; }
  Index cells() const;

  void push(Index extent) { extents_[rank_++] = extent; }
  Shape leading(int rank) const;
  void require_capacity() const;

  bool operator==(const Shape& other) const;
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  int rank_ = 0;
  Index extents_[kMaxRank] = {};
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

Shape broadcast(const Shape& a, const Shape& b);
AxisSet axis_set(const std::vector<Index>& axes, int rank);
Shape reduced(const Shape& shape, AxisSet axes, bool keep_axes);

// Visits the cells of `shape`, and reads each of `count` inputs as broadcast to it.
Walk broadcast_walk(const Shape& shape, const Shape* const* inputs, int count);
// Visits only the given axes of a tensor of this shape.
Walk axes_walk(const Shape& shape, AxisSet axes);

}  // namespace tapelaws
