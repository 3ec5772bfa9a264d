// Reductions by one warp. Every lane gets the result.
#pragma once

#include "grid.cuh"
#include "reductions.h"

namespace tapelaws {

static_assert(kSumLanes == kWarp, "a warp holds the lanes of one block");

// Both halves add the same two numbers at each step, so every lane ends with lane 0's bits.
template <class Combine, class T>
TAPELAWS_INLINE T warp_halved(T held) {
#pragma unroll
  for (int half = kWarp / 2; half > 0; half /= 2) {
    held = Combine::of(held, __shfl_xor_sync(kWholeWarp, held, half));
  }
  return held;
}

// What one lane of a block holds.
template <class Combine, class T, class Term>
TAPELAWS_INLINE T lane_of(Index begin, Index end, int lane, Term term) {
  T held = Combine::template start<T>();
#pragma unroll 4
  for (Index j = begin + lane; j < end; j += kSumLanes) held = Combine::of(held, term(j));
  return held;
}

// The warp loads 32 terms at once, and adds them in order. A fold is never -0.0, so padding changes nothing.
template <class T, class Term>
TAPELAWS_INLINE T warp_fold(Index length, Term term) {
  T total = 0;
  for (Index start = 0; start < length; start += kWarp) {
    const T mine = start + warp_lane() < length ? term(start + warp_lane()) : T(0);
#pragma unroll
    for (int lane = 0; lane < kWarp; ++lane) total += __shfl_sync(kWholeWarp, mine, lane);
  }
  return total;
}

}  // namespace tapelaws
