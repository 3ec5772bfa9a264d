// Index arithmetic for kernels.
#pragma once

#include "arguments.h"
#include "inline.h"

namespace tapelaws {

TAPELAWS_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }

TAPELAWS_INLINE Index pieces(Index total, Index piece) { return (total + piece - 1) / piece; }

// Where step `position` of the walk lies in one input.
TAPELAWS_INLINE Index offset_at(const Walk& walk, int input, Index position) {
  if (walk.rank == 1) return position * walk.stride[input][0];
  Index offset = 0;
  // Fixed bounds let a GPU unroll the loop and read the walk from its parameter space.
  for (int axis = kMaxRank - 1; axis > 0; --axis) {
    if (axis >= walk.rank) continue;
    offset += position % walk.extent[axis] * walk.stride[input][axis];
    position /= walk.extent[axis];
  }
  return offset + position * walk.stride[input][0];
}

}  // namespace tapelaws
