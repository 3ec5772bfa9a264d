// Reductions. Each has a kernel for terms that lie along memory and one for terms that lie across it, so
// that neighbouring threads always read neighbouring elements.
#pragma once

#include "warp.cuh"

namespace tapelaws {

template <class T>
TAPELAWS_INLINE const T* first_term(const ReduceArgs& args, Index element) {
  return static_cast<const T*>(args.in) + offset_at(args.kept, 0, element);
}

// Terms that lie evenly need no division, and only those gain from a long batch.
template <class Combine, class T, int kStep>
TAPELAWS_INLINE T fold_terms(const ReduceArgs& args, Index element, Index begin, Index end) {
  const T* in = first_term<T>(args, element);
  if (args.summed.rank > 1) {
    return thread_fold<Combine, T, kStep, 4>(begin, end,
                                             [&](Index j) { return in[offset_at(args.summed, 0, j)]; });
  }
  const Index stride = args.summed.stride[0][0];
  return thread_fold<Combine, T, kStep, 16>(begin, end, [=](Index j) { return in[j * stride]; });
}

// A warp an element.
template <class T>
TAPELAWS_INLINE void fold_along(const ReduceArgs& args) {
  for (Index element = grid_warp(); element < args.elements; element += grid_warps()) {
    const T* in = first_term<T>(args, element);
    const T total = warp_fold<T>(args.length, [&](Index j) { return in[offset_at(args.summed, 0, j)]; });
    if (warp_lane() == 0) static_cast<T*>(args.out)[element] = total;
  }
}

// A thread an element.
template <class T>
TAPELAWS_INLINE void fold_across(const ReduceArgs& args) {
#pragma unroll 1
  for (Index element = grid_thread(); element < args.elements; element += grid_threads()) {
    static_cast<T*>(args.out)[element] = fold_terms<Plus, T, 1>(args, element, 0, args.length);
  }
}

template <class T, class Combine>
TAPELAWS_INLINE T block_lane(const ReduceArgs& args, Index element, Index block, int lane) {
  const Index begin = block * kSumBlock;
  return fold_terms<Combine, T, kSumLanes>(args, element, begin + lane,
                                           lesser(args.length, begin + kSumBlock));
}

// What the halving of `lane_at(0)` to `lane_at(31)` leaves in `lane` once kLeft lanes are left.
template <class Combine, int kLeft = 1, class LaneAt>
TAPELAWS_INLINE auto halved(LaneAt lane_at, int lane = 0) {
  if constexpr (kLeft == kSumLanes) {
    return lane_at(lane);
  } else {
    return Combine::of(halved<Combine, 2 * kLeft>(lane_at, lane),
                       halved<Combine, 2 * kLeft>(lane_at, lane + kLeft));
  }
}

// A thread an element, for terms that lie evenly and are no more than the lanes.
template <class T, class Combine>
TAPELAWS_INLINE void tree_short(const ReduceArgs& args) {
  const T start = Combine::template start<T>();
  const int length = args.length;
#pragma unroll 1
  for (Index element = grid_thread(); element < args.elements; element += grid_threads()) {
    const T* in = first_term<T>(args, element);
    static_cast<T*>(args.out)[element] = halved<Combine>([&](int lane) {
      return Combine::of(start, lane < length ? in[lane * args.summed.stride[0][0]] : start);
    });
  }
}

// A warp a block of terms.
template <class T, class Combine>
TAPELAWS_INLINE void tree_along(const ReduceArgs& args) {
  for (Index unit = grid_warp(); unit < args.elements * args.blocks; unit += grid_warps()) {
    const T lane = block_lane<T, Combine>(args, unit / args.blocks, unit % args.blocks, warp_lane());
    const T total = warp_halved<Combine>(lane);
    if (warp_lane() == 0) static_cast<T*>(args.out)[unit] = total;
  }
}

// A thread block takes one block of terms for some neighbouring elements, and halves from shared memory.
template <class T, class Combine>
TAPELAWS_INLINE void tree_across(const ReduceArgs& args) {
  __shared__ T lanes[kSumLanes][kTreeColumns];
  const int column = threadIdx.x % kTreeColumns, lane = threadIdx.x / kTreeColumns;
  const Index groups = pieces(args.elements, kTreeColumns);
  for (Index unit = blockIdx.x; unit < groups * args.blocks; unit += gridDim.x) {
    const Index element = unit % groups * kTreeColumns + column, block = unit / groups;
    if (element < args.elements) lanes[lane][column] = block_lane<T, Combine>(args, element, block, lane);
    __syncthreads();
    if (lane == 0 && element < args.elements) {
      static_cast<T*>(args.out)[element * args.blocks + block] =
          halved<Combine>([&](int which) { return lanes[which][column]; });
    }
    __syncthreads();
  }
}

}  // namespace tapelaws
