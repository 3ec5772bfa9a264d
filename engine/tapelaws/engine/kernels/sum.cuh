// Reductions. Each has a kernel for terms that lie along memory and one for terms that lie across it, so
// that neighbouring threads always read neighbouring cells.
#pragma once

#include "warp.cuh"

namespace tapelaws {

template <class T>
struct Terms {
  const T* in;
  const Walk& summed;

  TAPELAWS_METHOD T operator()(Index term) const { return in[offset_at(summed, 0, term)]; }
};

template <class T>
TAPELAWS_INLINE Terms<T> terms_of(const ReduceArgs& args, Index cell) {
  return {static_cast<const T*>(args.in) + offset_at(args.kept, 0, cell), args.summed};
}

// A warp a cell.
template <class T>
TAPELAWS_INLINE void fold_along(const ReduceArgs& args) {
  for (Index cell = grid_warp(); cell < args.cells; cell += grid_warps()) {
    const T total = warp_fold<T>(args.length, terms_of<T>(args, cell));
    if (warp_lane() == 0) static_cast<T*>(args.out)[cell] = total;
  }
}

// A thread a cell.
template <class T>
TAPELAWS_INLINE void fold_across(const ReduceArgs& args) {
  for (Index cell = grid_thread(); cell < args.cells; cell += grid_threads()) {
    const Terms<T> terms = terms_of<T>(args, cell);
    T total = 0;
    for (Index term = 0; term < args.length; ++term) total += terms(term);
    static_cast<T*>(args.out)[cell] = total;
  }
}

template <class T, class Combine>
TAPELAWS_INLINE T block_lane(const ReduceArgs& args, Index cell, Index block, int lane) {
  const Index begin = block * kSumBlock;
  return lane_of<Combine, T>(begin, lesser(args.length, begin + kSumBlock), lane, terms_of<T>(args, cell));
}

// A warp a block of terms.
template <class T, class Combine>
TAPELAWS_INLINE void tree_along(const ReduceArgs& args) {
  for (Index unit = grid_warp(); unit < args.cells * args.blocks; unit += grid_warps()) {
    const T lane = block_lane<T, Combine>(args, unit / args.blocks, unit % args.blocks, warp_lane());
    const T total = warp_halved<Combine>(lane);
    if (warp_lane() == 0) static_cast<T*>(args.out)[unit] = total;
  }
}

// A thread block takes one block of terms for 32 neighbouring cells, and halves in shared memory.
template <class T, class Combine>
TAPELAWS_INLINE void tree_across(const ReduceArgs& args) {
  constexpr int kWarps = kBlockThreads / kWarp;
  __shared__ T lanes[kSumLanes][kWarp];
  const int column = warp_lane(), warp = threadIdx.x / kWarp;
  for (Index unit = blockIdx.x; unit < pieces(args.cells, kWarp) * args.blocks; unit += gridDim.x) {
    const Index cell = unit / args.blocks * kWarp + column, block = unit % args.blocks;
    for (int lane = warp; lane < kSumLanes; lane += kWarps) {
      lanes[lane][column] = cell < args.cells ? block_lane<T, Combine>(args, cell, block, lane) : T(0);
    }
    __syncthreads();
    if (warp == 0 && cell < args.cells) {
      for (int half = kSumLanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) {
          lanes[lane][column] = Combine::of(lanes[lane][column], lanes[lane + half][column]);
        }
      }
      static_cast<T*>(args.out)[cell * args.blocks + block] = lanes[0][column];
    }
    __syncthreads();
  }
}

}  // namespace tapelaws
