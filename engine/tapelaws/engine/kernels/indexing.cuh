// Kernels that move cells: one thread for each cell that is written.
#pragma once

#include "grid.cuh"

namespace tapelaws {

template <class T>
TAPELAWS_INLINE void copy_cells(const CopyArgs& args) {
  const T* in = static_cast<const T*>(args.in) + args.in_start;
  T* out = static_cast<T*>(args.out) + args.out_start;
  for (Index cell = grid_thread(); cell < args.cells; cell += grid_threads()) {
    out[offset_at(args.walk, 1, cell)] = in[offset_at(args.walk, 0, cell)];
  }
}

// Each cell folds its own terms in order, so a scatter-add needs no atomics.
template <class T, bool kAdds>
TAPELAWS_INLINE void index_cells(const IndexArgs& args) {
  for (Index cell = grid_thread(); cell < args.outer * args.out_extent * args.inner; cell += grid_threads()) {
    const Index row = cell / args.inner, j = row % args.out_extent;
    const T* in = static_cast<const T*>(args.in) + row / args.out_extent * args.in_extent * args.inner +
                  cell % args.inner;
    T result = 0;
    if constexpr (kAdds) {
      for (Index n = args.starts[j]; n < args.starts[j + 1]; ++n) result += in[args.picks[n] * args.inner];
    } else {
      result = in[args.picks[j] * args.inner];
    }
    static_cast<T*>(args.out)[cell] = result;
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
