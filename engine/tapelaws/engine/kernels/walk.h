// Index arithmetic for kernels.
#pragma once

#include "arguments.h"
#include "inline.h"

namespace tapelaws {

TAPELAWS_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }
TAPELAWS_INLINE Index greater(Index a, Index b) { return a > b ? a : b; }

TAPELAWS_INLINE Index pieces(Index total, Index piece) { return (total + piece - 1) / piece; }

// Where step `position` of the walk lies in one input.
TAPELAWS_INLINE Index offset_at(const Walk& walk, int input, Index position) {
  if (walk.rank == 1) return position * walk.stride[input][0];
  Index offset = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (int axis = walk.rank - 1; axis > 0; --axis) {
    offset += position % walk.extent[axis] * walk.stride[input][axis];
    position /= walk.extent[axis];
  }
  return offset + position * walk.stride[input][0];
}

// The item of a list that holds `chunk`.
template <class Args>
TAPELAWS_INLINE auto item_of(const Args& args, Index chunk) {
  Index low = 0;
  for (Index high = args.count; high - low > 1;) {
    const Index middle = (low + high) / 2;
    (args.items[middle].first_chunk <= chunk ? low : high) = middle;
  }
  return args.items + low;
}

}  // namespace tapelaws
