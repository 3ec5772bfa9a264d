// Cell-by-cell kernels: a thread makes a quad of the result where it can, and otherwise one cell.
#pragma once

#include "grid.cuh"
#include "maps.h"
#include "packs.cuh"

namespace tapelaws {

// Along the walk's last axis, an input either is contiguous or repeats one cell.
template <class T, Map kMap, int kCells>
TAPELAWS_INLINE void map_packs(const MapArgs& args, Index begin, Index end) {
  constexpr int kInputs = Cell<kMap>::kInputs;
#pragma unroll 1
  for (Index cell = begin + grid_thread() * kCells; cell < end; cell += grid_threads() * kCells) {
    const Offsets<kInputs> offsets(args.walk, cell);
    Pack<T, kCells> in[kMaxInputs] = {}, out;
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const T* from = static_cast<const T*>(args.in[input]) + offsets.of[input];
      in[input] =
          args.walk.stride[input][args.walk.rank - 1] ? load_pack<kCells>(from) : pack_of<kCells>(*from);
    }
#pragma unroll
    for (int i = 0; i < kCells; ++i) {
      out.cell[i] = Cell<kMap>::of(in[0].cell[i], in[1].cell[i], in[2].cell[i], T(args.scalar));
    }
    store_pack(static_cast<T*>(args.out) + cell, out);
  }
}

template <class T, Map kMap>
TAPELAWS_INLINE void map_cells(const MapArgs& args) {
  const bool runs_are_aligned = args.walk.rank == 1 || args.walk.extent[args.walk.rank - 1] % kQuad == 0;
  const Index in_quads = runs_are_aligned ? args.cells / kQuad * kQuad : 0;
  map_packs<T, kMap, kQuad>(args, 0, in_quads);
  map_packs<T, kMap, 1>(args, in_quads, args.cells);
}

}  // namespace tapelaws
