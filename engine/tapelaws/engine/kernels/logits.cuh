// The row kernels that cross-entropy needs beside maps and sums.
#pragma once

#include "grid.cuh"

namespace tapelaws {

// A warp a row.
template <class T>
TAPELAWS_INLINE void row_max(const RowMaxArgs& args) {
  for (Index row = grid_warp(); row < args.rows; row += grid_warps()) {
    const T* in = static_cast<const T*>(args.in) + row * args.columns;
    T most = in[0];
    for (Index column = warp_lane(); column < args.columns; column += kWarp) {
      most = in[column] > most ? in[column] : most;
    }
    for (int half = kWarp / 2; half > 0; half /= 2) {
      const T other = __shfl_down_sync(kWholeWarp, most, half);
      most = other > most ? other : most;
    }
    if (warp_lane() == 0) static_cast<T*>(args.out)[row] = most;
  }
}

template <class T>
TAPELAWS_INLINE void at_targets(const AtTargetsArgs& args) {
  for (Index cell = grid_thread(); cell < args.rows * args.columns; cell += grid_threads()) {
    const bool hit = args.targets[cell / args.columns] == cell % args.columns;
    static_cast<T*>(args.out)[cell] = hit ? static_cast<const T*>(args.in)[cell * args.step] : T(0);
  }
}

}  // namespace tapelaws
