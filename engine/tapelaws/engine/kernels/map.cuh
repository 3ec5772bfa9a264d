// Cell-by-cell kernels: one thread a cell.
#pragma once

#include "grid.cuh"
#include "maps.h"

namespace tapelaws {

template <class T, Map kMap>
TAPELAWS_INLINE void map_cells(const MapArgs& args) {
  for (Index cell = grid_thread(); cell < args.cells; cell += grid_threads()) {
    T in[kMaxInputs] = {};
#pragma unroll
    for (int input = 0; input < Cell<kMap>::kInputs; ++input) {
      in[input] = static_cast<const T*>(args.in[input])[offset_at(args.walk, input, cell)];
    }
    static_cast<T*>(args.out)[cell] = Cell<kMap>::of(in[0], in[1], in[2], T(args.scalar));
  }
}

}  // namespace tapelaws
