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
  // The same, and refuses one that does not have `count` elements.
  static Shape holding(const std::vector<Index>& extents, Index count);

  int rank() const { return rank_; }
  Index operator[](int axis) const { return extents_[axis]; }
  // Counted from the last axis, which is 1. Beyond the first axis, a shape has extents of 1.
  Index from_end(int count) const { return count <= rank_ ? extents_[rank_ - count] : 1; }
  const Index* begin() const { return extents_; }
  const Index* end() const { return extents_ + rank_; }
  Index elements() const;

  void push(Index extent) { extents_[rank_++] = extent; }
  Shape leading(int rank) const;
  Shape with(int axis, Index extent) const;
  // The number of elements in one step along `axis`.
  Index stride(int axis) const;
  void require_capacity() const;

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (extents_[axis] != other.extents_[axis]) return false;
    }
    return true;
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  int rank_ = 0;
  Index extents_[kMaxRank] = {};
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

Shape broadcast(const Shape& a, const Shape& b);
// `axis` counted from the first, where a negative one counts from the last.
int axis_index(Index axis, int rank);
AxisSet axis_set(const std::vector<Index>& axes, int rank);
Shape reduced(const Shape& shape, AxisSet axes, bool keep_axes);

// Visits the elements of `shape`, and reads each of `count` inputs as broadcast to it.
Walk broadcast_walk(const Shape& shape, const Shape* const* inputs, int count);
// Where a tensor's elements lie in the memory of another.
struct Strides {
  Index start;
  Index along[kMaxRank];
};

Strides strides_of(const Shape& shape);
// Visits the elements of `shape` in two tensors.
Walk strided_walk(const Shape& shape, const Strides& first, const Strides& second);
// Visits only the given axes of a tensor of this shape.
Walk axes_walk(const Shape& shape, AxisSet axes);

}  // namespace tapelaws
