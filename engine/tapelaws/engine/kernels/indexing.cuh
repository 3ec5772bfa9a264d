// Kernels that move elements. A thread writes kElements of them: a quad where all quads are aligned, or else
// one.
#pragma once

#include "grid.cuh"
#include "packs.cuh"

namespace tapelaws {

template <class T, int kElements>
TAPELAWS_INLINE void copy_elements(const CopyArgs& args) {
  const T* in = static_cast<const T*>(args.in) + args.in_start;
  T* out = static_cast<T*>(args.out) + args.out_start;
#pragma unroll 1
  for (Index element = grid_thread() * kElements; element < args.elements;
       element += grid_threads() * kElements) {
    const Offsets<2> offsets(args.walk, element);
    store_pack(out + offsets.of[1], load_pack<kElements>(in + offsets.of[0]));
  }
}

// For a copy whose input is contiguous along the walk's last axis but one. A thread block turns a square
// of those two axes round in shared memory, so that it both reads and writes neighbouring elements.
template <class T>
TAPELAWS_INLINE void copy_turned(const CopyArgs& args) {
  constexpr int kWarps = kBlockThreads / kWarp;
  // The odd width spreads a column over the banks.
  __shared__ T square[kWarp][kWarp + 1];
  const Walk& walk = args.walk;
  const int last = walk.rank - 1, lane = warp_lane(), warp = threadIdx.x / kWarp;
  const Index rows = walk.extent[last - 1], columns = walk.extent[last];
  const Index down = pieces(rows, kWarp), across = pieces(columns, kWarp);
  const Index squares = args.elements / (rows * columns) * down * across;
  for (Index unit = blockIdx.x; unit < squares; unit += gridDim.x) {
    const Index top = unit / across % down * kWarp, left = unit % across * kWarp;
    const Offsets<2> corner(walk, (unit / (down * across) * rows + top) * columns + left);
    const T* in = static_cast<const T*>(args.in) + args.in_start + corner.of[0];
    T* out = static_cast<T*>(args.out) + args.out_start + corner.of[1];
#pragma unroll
    for (int pass = 0; pass < kWarp / kWarps; ++pass) {
      const int j = pass * kWarps + warp;
      square[lane][j] = top + lane < rows && left + j < columns ? in[lane + j * walk.stride[0][last]] : T(0);
    }
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < kWarp / kWarps; ++pass) {
      const int i = pass * kWarps + warp;
      if (top + i < rows && left + lane < columns) {
        out[i * walk.stride[1][last - 1] + lane * walk.stride[1][last]] = square[i][lane];
      }
    }
    __syncthreads();
  }
}

// Each element folds its own terms in order, so a scatter-add needs no atomics.
template <class T, int kElements, bool kAdds>
TAPELAWS_INLINE void index_elements(const IndexArgs& args) {
  const Index elements = args.outer * args.out_extent * args.inner;
#pragma unroll 1
  for (Index element = grid_thread() * kElements; element < elements; element += grid_threads() * kElements) {
    const Index row = element / args.inner, j = row % args.out_extent;
    const T* in = static_cast<const T*>(args.in) + row / args.out_extent * args.in_extent * args.inner +
                  element % args.inner;
    Pack<T, kElements> result = {};
    if constexpr (kAdds) {
#pragma unroll 4
      for (Index n = args.starts[j]; n < args.starts[j + 1]; ++n) {
        const Pack<T, kElements> term = load_pack<kElements>(in + args.picks[n] * args.inner);
        for (int i = 0; i < kElements; ++i) result.element[i] += term.element[i];
      }
    } else {
      result = load_pack<kElements>(in + args.picks[j] * args.inner);
    }
    store_pack(static_cast<T*>(args.out) + element, result);
  }
}

template <class T>
TAPELAWS_INLINE void at_targets(const AtTargetsArgs& args) {
#pragma unroll 1
  for (Index element = grid_thread(); element < args.rows * args.columns; element += grid_threads()) {
    const bool hit = args.targets[element / args.columns] == element % args.columns;
    static_cast<T*>(args.out)[element] = hit ? static_cast<const T*>(args.in)[element * args.step] : T(0);
  }
}

}  // namespace tapelaws
