// Ops that rearrange elements and do not change them.
#include "ops.h"
#include "pullback.h"
#include "refusal.h"

namespace tapelaws::ops {
namespace {

// A tensor that is read out of another's elements.
struct View {
  Shape shape;
  Strides strides;
};

// Whether the view is all of `x` in order, as a whole slice is, or a transpose that moves only extents of 1.
bool moves_nothing(const Array& x, const View& view) {
  const Walk walk = strided_walk(view.shape, view.strides, strides_of(view.shape));
  return view.shape.elements() == x.elements() && walk.rank == 1 && walk.stride[0][0] == walk.stride[1][0];
}

Array taken(const Array& x, const View& view) {
  if (moves_nothing(x, view)) return x.reshaped(view.shape);
  Array out = x.sibling(view.shape);
  copy_elements(view.shape, out, strides_of(view.shape), x, view.strides);
  return out;
}

void put(const Array& out, const View& view, const Array& x) {
  copy_elements(view.shape, out, view.strides, x, strides_of(view.shape));
}

View stretch_of(const Shape& shape, int axis, Index start, Index count, Index step = 1) {
  View view{shape.with(axis, count), strides_of(shape)};
  view.strides.start = start * view.strides.along[axis];
  if (count > 1)
    view.strides.along[axis] *= step;  // A step that is never taken may be large enough to overflow.
  return view;
}

View permuted(const Shape& shape, const Integers& axes) {
  View view{};
  for (Index axis : axes) {
    view.strides.along[view.shape.rank()] = shape.stride(axis);
    view.shape.push(shape[axis]);
  }
  return view;
}

Shape joined_shape(const std::vector<const Array*>& parts, int axis) {
  Shape joined = parts[0]->shape().with(axis, 0);
  for (const Array* part : parts) {
    const Shape &first = parts[0]->shape(), &shape = part->shape();
    if (shape.rank() != first.rank() || shape.with(axis, 0) != first.with(axis, 0)) {
      refuse("ShapeMismatch", "shapes ", first, " and ", shape, " differ in more than axis ", axis);
    }
    joined = joined.with(axis, joined[axis] + shape[axis]);
  }
  return joined;
}

void require_within(Index extent, const Integers& indices) {
  for (Index index : indices) {
    if (index < 0 || index >= extent) {
      refuse("IndexOutOfRange", "index ", index, " does not lie within an extent of ", extent);
    }
  }
}

// For each element of the source, the flat position of the element of the base that it lands on.
Integers landing_places(const Shape& base, const Shape& source, int axis, Integers indices) {
  const Strides strides = strides_of(base);
  for (Index element = 0; element < source.elements(); ++element) {
    indices[element] *= strides.along[axis];
    for (Index rest = element, other = source.rank() - 1; other >= 0; rest /= source[other--]) {
      if (other != axis) indices[element] += rest % source[other] * strides.along[other];
    }
  }
  return indices;
}

}  // namespace

Recorded broadcast_to(Profile, const Array& x, const Integers& extents) {
  const Shape shape = Shape::checked(extents);
  if (broadcast(x.shape(), shape) != shape) {
    refuse("IncompatibleBroadcast", "shape ", x.shape(), " does not broadcast to ", shape);
  }
  return {map(Map::copy, shape, {x}), [](Pullback& p) { p.send(0, [&] { return std::move(p.gradient); }); }};
}

Recorded reshape(Profile, const Array& x, const Integers& extents) {
  return {x.reshaped(Shape::holding(extents, x.elements())),
          [](Pullback& p) { p.send(0, [&] { return p.gradient.reshaped(p.shape(0)); }); }};
}

Recorded transpose(Profile, const Array& x, const Integers& given) {
  const int rank = x.shape().rank();
  if (Index(given.size()) != rank) {
    refuse("RankMismatch", "a transpose of shape ", x.shape(), " lists ", rank, " axes, not ", given.size());
  }
  axis_set(given, rank);  // For its errors.
  Integers axes(rank), inverse(rank);
  for (int place = 0; place < rank; ++place) inverse[axes[place] = axis_index(given[place], rank)] = place;
  return {taken(x, permuted(x.shape(), axes)), [inverse](Pullback& p) {
            p.send(0, [&] { return taken(p.gradient, permuted(p.gradient.shape(), inverse)); });
          }};
}

Recorded slice(Profile, const Array& x, Index given_axis, Index start, Index stop, Index step) {
  const int axis = axis_index(given_axis, x.shape().rank());
  const Index extent = x.shape()[axis];
  if (step < 1) refuse("InvalidArgument", "the step of a slice must be 1 or more, not ", step);
  if (start < 0 || start > extent || stop < 0 || stop > extent) {
    refuse("IndexOutOfRange", "a slice from ", start, " to ", stop, " does not lie within an extent of ",
           extent);
  }
  const View view =
      stretch_of(x.shape(), axis, start, stop > start ? (stop - start - 1) / step + 1 : 0, step);
  return {taken(x, view), [view](Pullback& p) {
            p.send(0, [&] {
              const Array padded = p.gradient.sibling(p.shape(0));
              map_into(padded, Map::fill, {}, 0);
              put(padded, view, p.gradient);
              return padded;
            });
          }};
}

Recorded concat(const std::vector<const Array*>& parts, Index given_axis) {
  const int axis = axis_index(given_axis, parts[0]->shape().rank());
  const Array out = parts[0]->sibling(joined_shape(parts, axis));
  std::vector<View> places;
  Index start = 0;
  for (const Array* part : parts) {
    put(out, places.emplace_back(stretch_of(out.shape(), axis, start, part->shape()[axis])), *part);
    start += part->shape()[axis];
  }
  return {out, [places](Pullback& p) {
            for (size_t k = 0; k < places.size(); ++k)
              p.send(k, [&] { return taken(p.gradient, places[k]); });
          }};
}

Recorded index_select(Profile, const Array& x, Index given_axis, const Integers& indices) {
  const int axis = axis_index(given_axis, x.shape().rank());
  const Index extent = x.shape()[axis];
  require_within(extent, indices);
  return {gather(x, axis, indices), [=](Pullback& p) {
            p.send(0, [&] { return tapelaws::scatter_add(p.gradient, axis, indices, extent); });
          }};
}

Recorded scatter_add(Profile, const Array& base, const Array& source, Index given_axis,
                     const Integers& indices) {
  const Shape &whole = base.shape(), &part = source.shape();
  const int axis = axis_index(given_axis, whole.rank());
  bool fits = part.rank() == whole.rank();
  for (int other = 0; fits && other < part.rank(); ++other)
    fits = other == axis || part[other] <= whole[other];
  if (!fits) refuse("ShapeMismatch", "shape ", part, " does not lie within ", whole, " beside axis ", axis);
  if (Index(indices.size()) != source.elements()) {
    refuse("ValueCountMismatch", "there are ", indices.size(), " indices for ", source.elements(),
           " elements");
  }
  require_within(whole[axis], indices);
  const Integers places = landing_places(whole, part, axis, indices);
  const Array totals =
      tapelaws::scatter_add(source.reshaped({source.elements()}), 0, places, base.elements());
  return {binary(Map::add, base, totals.reshaped(whole)), [places](Pullback& p) {
            const Array& g = p.gradient;
            p.send(0, [&] { return g; });
            p.send(1, [&] { return gather(g.reshaped({g.elements()}), 0, places).reshaped(p.shape(1)); });
          }};
}

}  // namespace tapelaws::ops
