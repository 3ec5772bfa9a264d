// A thread's place in the grid. Grids and blocks have one dimension, and kernels loop over what is left.
// On a GPU such a loop nearly always runs once, so unrolling it would only add a division to every thread.
#pragma once

#include "walk.h"

namespace tapelaws {

constexpr unsigned kWholeWarp = 0xffffffff;

TAPELAWS_INLINE Index grid_thread() { return Index(blockIdx.x) * kBlockThreads + threadIdx.x; }
TAPELAWS_INLINE Index grid_threads() { return Index(gridDim.x) * kBlockThreads; }
TAPELAWS_INLINE Index grid_warp() { return grid_thread() / kWarp; }
TAPELAWS_INLINE Index grid_warps() { return grid_threads() / kWarp; }
TAPELAWS_INLINE int warp_lane() { return threadIdx.x % kWarp; }

// `offset_at` for the first kCount inputs of a walk, which share its divisions.
template <int kCount>
struct Offsets {
  Index of[kMaxInputs] = {};

  TAPELAWS_METHOD Offsets(const Walk& walk, Index position) {
    // Once no steps are left, neither are divisions.
    int axis = walk.rank - 1;
#pragma unroll 1
    for (; axis > 0 && position >= walk.extent[axis]; --axis) {
      const Index outer = position / walk.extent[axis];
      step(walk, axis, position - outer * walk.extent[axis]);
      position = outer;
    }
    step(walk, axis, position);
  }

  TAPELAWS_METHOD void step(const Walk& walk, int axis, Index steps) {
#pragma unroll
    for (int input = 0; input < kCount; ++input) of[input] += steps * walk.stride[input][axis];
  }
};

}  // namespace tapelaws
