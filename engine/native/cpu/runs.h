// Cuts a range of a walk into runs along its innermost axis, stepping between them without dividing.
#pragma once

#include "cpu/kernels.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {
namespace {

TAPELAWS_INLINE Index inner_stride(const Walk& walk, int input) { return walk.stride[input][walk.rank - 1]; }

// Calls `visit(position, length, offsets)` for each run, with the run's start in each of the inputs.
template <int kInputs, class Visit>
TAPELAWS_INLINE void for_each_run(const Walk& walk, Range range, Visit visit) {
  const int inner = walk.rank - 1;
  Index index[kMaxRank], offsets[kMaxInputs] = {};
  Index rest = range.begin;
  // Unrolling these two loops in each of hundreds of kernels would only slow the build.
#pragma GCC unroll 1
  for (int axis = inner; axis >= 0; --axis) {
    index[axis] = axis && rest ? rest % walk.extent[axis] : rest;
    if (axis && rest) rest /= walk.extent[axis];
    for (int i = 0; i < kInputs; ++i) offsets[i] += index[axis] * walk.stride[i][axis];
  }
  for (Index position = range.begin;;) {
    const Index length = lesser(walk.extent[inner] - index[inner], range.end - position);
    visit(position, length, offsets);
    if ((position += length) >= range.end) return;
#pragma GCC unroll 1
    for (int axis = inner; axis == inner || index[axis] == walk.extent[axis]; --axis) {
      for (int i = 0; i < kInputs; ++i)
        offsets[i] += walk.stride[i][axis - 1] - index[axis] * walk.stride[i][axis];
      index[axis] = 0;
      ++index[axis - 1];
    }
  }
}

}  // namespace
}  // namespace tapelaws::cpu
