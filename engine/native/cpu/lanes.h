// The last part of a `fast` sum.
#pragma once

#include "kernels/arguments.h"
#include "kernels/reductions.h"

namespace tapelaws::cpu {
namespace {

// One loop for each half. GCC 13 loses a lane if it unrolls a loop over halves with restricted pointers.
template <class Combine, int kHalf = kSumLanes / 2, class T>
TAPELAWS_INLINE T halved(T* lanes) {
  for (int lane = 0; lane < kHalf; ++lane) lanes[lane] = Combine::of(lanes[lane], lanes[lane + kHalf]);
  if constexpr (kHalf > 1) return halved<Combine, kHalf / 2>(lanes);
  return lanes[0];
}

}  // namespace
}  // namespace tapelaws::cpu
