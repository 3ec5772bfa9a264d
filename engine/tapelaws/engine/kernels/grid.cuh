// A thread's place in the grid. Grids and blocks have one dimension, and kernels loop over what is left.
#pragma once

#include "walk.h"

namespace tapelaws {

constexpr unsigned kWholeWarp = 0xffffffff;

TAPELAWS_INLINE Index grid_thread() { return Index(blockIdx.x) * kBlockThreads + threadIdx.x; }
TAPELAWS_INLINE Index grid_threads() { return Index(gridDim.x) * kBlockThreads; }
TAPELAWS_INLINE Index grid_warp() { return grid_thread() / kWarp; }
TAPELAWS_INLINE Index grid_warps() { return grid_threads() / kWarp; }
TAPELAWS_INLINE int warp_lane() { return threadIdx.x % kWarp; }

}  // namespace tapelaws
