// Reductions by one thread, and by one warp, in which every lane gets the result.
#pragma once

#include "grid.cuh"
#include "reductions.h"

namespace tapelaws {

static_assert(kSumLanes == kWarp, "a warp holds the lanes of one block");

// Takes in terms begin, begin + kStep and so on. They are loaded in batches, so that only the additions wait
// for each other. A fold is never -0.0, so padding the last batch with the starting value changes nothing.
template <class Combine, class T, int kStep, int kBatch, class Term>
TAPELAWS_INLINE T thread_fold(Index begin, Index end, Term term) {
  constexpr int kLastBatch = 4;
  T held = Combine::template start<T>();
  if constexpr (kBatch > kLastBatch) {
#pragma unroll 1
    for (; begin + (kBatch - 1) * kStep < end; begin += kBatch * kStep) {
      T terms[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) terms[i] = term(begin + i * kStep);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) held = Combine::of(held, terms[i]);
    }
  }
#pragma unroll 1
  for (; begin < end; begin += kLastBatch * kStep) {
    T terms[kLastBatch];
#pragma unroll
    for (int i = 0; i < kLastBatch; ++i) {
      terms[i] = begin + i * kStep < end ? term(begin + i * kStep) : Combine::template start<T>();
    }
#pragma unroll
    for (int i = 0; i < kLastBatch; ++i) held = Combine::of(held, terms[i]);
  }
  return held;
}

// Both halves add the same two numbers at each step, so every lane ends with lane 0's bits.
template <class Combine, class T>
TAPELAWS_INLINE T warp_halved(T held) {
#pragma unroll
  for (int half = kWarp / 2; half > 0; half /= 2) {
    held = Combine::of(held, __shfl_xor_sync(kWholeWarp, held, half));
  }
  return held;
}

// One block of a tree.
template <class Combine, class T, int kBatch, class Term>
TAPELAWS_INLINE T warp_tree(Index begin, Index end, Term term) {
  return warp_halved<Combine>(thread_fold<Combine, T, kSumLanes, kBatch>(begin + warp_lane(), end, term));
}

// The warp loads the next 32 terms while it adds these in order.
template <class T, class Term>
TAPELAWS_INLINE T warp_fold(Index length, Term term) {
  const auto mine_from = [&](Index start) {
    return start + warp_lane() < length ? term(start + warp_lane()) : T(0);
  };
  T total = 0, next = mine_from(0);
#pragma unroll 1
  for (Index start = 0; start < length; start += kWarp) {
    const T mine = next;
    next = mine_from(start + kWarp);
#pragma unroll
    for (int lane = 0; lane < kWarp; ++lane) total += __shfl_sync(kWholeWarp, mine, lane);
  }
  return total;
}

}  // namespace tapelaws
