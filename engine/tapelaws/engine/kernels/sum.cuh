// Sums. Each profile has a kernel for terms that lie along memory and one for terms that lie across it,
// so that neighbouring threads always read neighbouring cells.
#pragma once

#include "grid.cuh"

namespace tapelaws {

static_assert(kSumLanes == kWarp, "a warp holds the lanes of one block");

// A warp a cell: it loads 32 terms at once, and lane 0 adds them in order.
template <class T>
TAPELAWS_INLINE void fold_along(const SumArgs& args) {
  for (Index cell = grid_warp(); cell < args.cells; cell += grid_warps()) {
    const T* in = static_cast<const T*>(args.in) + offset_at(args.kept, 0, cell);
    T total = 0;
    for (Index start = 0; start < args.length; start += kWarp) {
      const Index term = start + warp_lane();
      const T mine = term < args.length ? in[offset_at(args.summed, 0, term)] : T(0);
      const int count = lesser(kWarp, args.length - start);
      for (int lane = 0; lane < count; ++lane) total += __shfl_sync(kWholeWarp, mine, lane);
    }
    if (warp_lane() == 0) static_cast<T*>(args.out)[cell] = total;
  }
}

// A thread a cell.
template <class T>
TAPELAWS_INLINE void fold_across(const SumArgs& args) {
  for (Index cell = grid_thread(); cell < args.cells; cell += grid_threads()) {
    const T* in = static_cast<const T*>(args.in) + offset_at(args.kept, 0, cell);
    T total = 0;
    for (Index term = 0; term < args.length; ++term) total += in[offset_at(args.summed, 0, term)];
    static_cast<T*>(args.out)[cell] = total;
  }
}

template <class T>
TAPELAWS_INLINE T lane_sum(const SumArgs& args, Index cell, Index block, int lane) {
  const T* in = static_cast<const T*>(args.in) + offset_at(args.kept, 0, cell);
  const Index end = lesser(args.length, (block + 1) * kSumBlock);
  T total = 0;
  for (Index term = block * kSumBlock + lane; term < end; term += kSumLanes) {
    total += in[offset_at(args.summed, 0, term)];
  }
  return total;
}

// A warp a block of terms.
template <class T>
TAPELAWS_INLINE void tree_along(const SumArgs& args) {
  for (Index unit = grid_warp(); unit < args.cells * args.blocks; unit += grid_warps()) {
    T total = lane_sum<T>(args, unit / args.blocks, unit % args.blocks, warp_lane());
    for (int half = kSumLanes / 2; half > 0; half /= 2) total += __shfl_down_sync(kWholeWarp, total, half);
    if (warp_lane() == 0) static_cast<T*>(args.out)[unit] = total;
  }
}

// A thread block takes one block of terms for 32 neighbouring cells, and halves in shared memory.
template <class T>
TAPELAWS_INLINE void tree_across(const SumArgs& args) {
  constexpr int kWarps = kBlockThreads / kWarp;
  __shared__ T lanes[kSumLanes][kWarp];
  const int column = warp_lane(), warp = threadIdx.x / kWarp;
  for (Index unit = blockIdx.x; unit < pieces(args.cells, kWarp) * args.blocks; unit += gridDim.x) {
    const Index cell = unit / args.blocks * kWarp + column, block = unit % args.blocks;
    for (int lane = warp; lane < kSumLanes; lane += kWarps) {
      lanes[lane][column] = cell < args.cells ? lane_sum<T>(args, cell, block, lane) : T(0);
    }
    __syncthreads();
    if (warp == 0 && cell < args.cells) {
      for (int half = kSumLanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) lanes[lane][column] += lanes[lane + half][column];
      }
      static_cast<T*>(args.out)[cell * args.blocks + block] = lanes[0][column];
    }
    __syncthreads();
  }
}

}  // namespace tapelaws
