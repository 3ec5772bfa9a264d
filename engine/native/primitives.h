// Whole-array operations, each of which sets up and runs kernels on its inputs' device.
#pragma once

#include "array.h"

namespace tapelaws {

// An input of a map: an array, read in its own shape or in another with as many elements.
struct Input {
  Input(const Array& array) : array(array), shape(array.shape()) {}
  Input(const Array& array, const Shape& shape) : array(array), shape(shape) {}
  const Array& array;
  const Shape& shape;
};

// The inputs are broadcast to the result's shape.
void map_by_walk(const Array& out, Map map, std::initializer_list<Input> inputs, double scalar);

// The same. It is inline because a tape of small tensors spends its time here.
TAPELAWS_METHOD void map_into(const Array& out, Map map, std::initializer_list<Input> inputs,
                              double scalar = 0) {
  const Index elements = out.elements();
  bool flat = 0 < elements && elements <= out.device().most_flat_elements;
  for (const Input& input : inputs) flat &= input.array.elements() == elements;
  if (!flat) return map_by_walk(out, map, inputs, scalar);
  const void* in[kMaxInputs] = {};
  for (size_t i = 0; i < inputs.size(); ++i) in[i] = inputs.begin()[i].array.data();
  out.device().flat_maps[int(out.dtype())][int(map)](out.data(), in[0], in[1], in[2], scalar, elements);
}

// Where a result like `array` may go: over it, if nobody else has it.
inline Array reused(const Array& array) {
  return array.is_sole_reference() ? array : array.sibling(array.shape());
}

Array map(Map map, const Shape& shape, std::initializer_list<Input> inputs, double scalar = 0);
Array unary(Map map, const Array& x, double scalar = 0);
Array binary(Map map, const Array& a, const Array& b);
Array converted(const Array& x, Dtype dtype);
Array filled_like(const Array& like, double value);

// A row is the last axis of the result, which has the shape of the first input and may be one of the inputs.
Array map_rows(Array out, RowFunction function, Profile profile, std::initializer_list<Input> inputs,
               double scalar = 0);
Array map_rows(RowFunction function, Profile profile, std::initializer_list<Input> inputs, double scalar = 0);

// `held + contribution`, or the contribution itself if nothing is held. It reuses memory where it may.
Array accumulated(Array held, Array contribution);

// `shape` is that of the result, with or without the summed axes.
Array sum(Profile profile, const Array& x, AxisSet axes, const Shape& shape);
Array maximum(const Array& x, AxisSet axes, const Shape& shape);
// Undoes a broadcast from `shape`.
Array sum_to(Profile profile, const Array& x, const Shape& shape);

// An operand of a product, whose last two axes may be read the other way round.
struct Matrices {
  const Array& array;
  bool transposed = false;
};

Shape product_shape(Matrices a, Matrices b);
Array product(Profile profile, Matrices a, Matrices b);

// The product of a matrix and its own transpose. The host works out one triangle, since the other has its
// bits.
Array gram(Profile profile, const Array& x);
// With its last two axes swapped.
Array transposed(const Array& matrices);

// Copies the elements of `shape`, from where they lie in `in` to where they lie in `out`.
void copy_elements(const Shape& shape, const Array& out, const Strides& to, const Array& in,
                   const Strides& from);

// Puts a kernel's list of items on its device.
template <class Item>
Array table_on(Device& device, const std::vector<Item>& items) {
  static_assert(sizeof(Item) % sizeof(Index) == 0);
  return Array::from_host(device, Dtype::int64, {Index(items.size() * sizeof(Item) / sizeof(Index))},
                          items.data());
}

Array integers_on(Device& device, const std::vector<Index>& integers);
// Along `axis`, step j of the result is step indices[j] of `x`.
Array gather(const Array& x, int axis, const std::vector<Index>& indices);
// Along `axis`, step j of `x` is added to step indices[j] of zeros with this extent, for ascending j.
Array scatter_add(const Array& x, int axis, const std::vector<Index>& indices, Index extent);

// `source` (of that shape, or 0-d) at each row's target, and +0.0 elsewhere.
Array at_targets(const Array& source, const Array& targets, const Shape& shape);

}  // namespace tapelaws
