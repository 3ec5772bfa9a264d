// Matrix products: a thread block makes a 64 x 64 tile through shared memory, each thread 4 x 4 cells of it.
#pragma once

#include "grid.cuh"

namespace tapelaws {

constexpr int kTileSide = 16;
constexpr int kThreadCells = kTile / kTileSide;
static_assert(kTileSide * kTileSide == kBlockThreads, "the threads of a block form a square");

// The odd width spreads a column over the banks of shared memory.
template <class T>
using Slab = T[kTileDepth][kTile + 1];

// Neighbouring threads take neighbouring cells, whichever axis is the contiguous one.
template <class T>
TAPELAWS_INLINE void load_slab(Slab<T>& slab, const T* in, Index width, int depth, Index width_stride,
                               Index depth_stride) {
  for (int cell = threadIdx.x; cell < kTile * kTileDepth; cell += kBlockThreads) {
    const int k = depth_stride == 1 ? cell % kTileDepth : cell / kTile;
    const int x = depth_stride == 1 ? cell / kTileDepth : cell % kTile;
    slab[k][x] = x < width && k < depth ? in[x * width_stride + k * depth_stride] : T(0);
  }
}

TAPELAWS_INLINE float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
TAPELAWS_INLINE double fused(double a, double b, double c) { return __fma_rn(a, b, c); }

template <class T, bool kFused>
TAPELAWS_INLINE void matmul_tiles(const MatmulArgs& args) {
  __shared__ Slab<T> a_slab, b_slab;
  const int y = threadIdx.x / kTileSide, x = threadIdx.x % kTileSide;
  const Index down = pieces(args.rows, kTile), across = pieces(args.columns, kTile);
  for (Index tile = blockIdx.x; tile < args.batches * down * across; tile += gridDim.x) {
    const Index batch = tile / (down * across), top = tile / across % down * kTile,
                left = tile % across * kTile;
    const T* a = static_cast<const T*>(args.a) + offset_at(args.batch, 0, batch) + top * args.a_row;
    const T* b = static_cast<const T*>(args.b) + offset_at(args.batch, 1, batch) + left * args.b_column;
    T totals[kThreadCells][kThreadCells] = {};
    for (Index start = 0; start < args.depth; start += kTileDepth) {
      // Bound the loop: padding k with zeros would turn a total of -0.0 into +0.0.
      const int depth = lesser(kTileDepth, args.depth - start);
      load_slab(a_slab, a + start * args.a_depth, args.rows - top, depth, args.a_row, args.a_depth);
      load_slab(b_slab, b + start * args.b_depth, args.columns - left, depth, args.b_column, args.b_depth);
      __syncthreads();
      for (int k = 0; k < depth; ++k) {
#pragma unroll
        for (int i = 0; i < kThreadCells; ++i) {
#pragma unroll
          for (int j = 0; j < kThreadCells; ++j) {
            const T p = a_slab[k][y + i * kTileSide], q = b_slab[k][x + j * kTileSide];
            totals[i][j] = kFused ? fused(p, q, totals[i][j]) : totals[i][j] + p * q;
          }
        }
      }
      __syncthreads();
    }
    T* out = static_cast<T*>(args.out) + batch * args.rows * args.columns;
#pragma unroll
    for (int i = 0; i < kThreadCells; ++i) {
#pragma unroll
      for (int j = 0; j < kThreadCells; ++j) {
        const Index row = top + y + i * kTileSide, column = left + x + j * kTileSide;
        if (row < args.rows && column < args.columns) out[row * args.columns + column] = totals[i][j];
      }
    }
  }
}

}  // namespace tapelaws
