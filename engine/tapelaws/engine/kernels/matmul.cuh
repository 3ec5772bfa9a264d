// Matrix products. A thread block makes a tile, and each thread keeps its elements of that in registers for
// all of k, so every element is one ascending fold. The next slab is on its way while this one is multiplied.
#pragma once

#include "feed.cuh"
#include "grid.cuh"

namespace tapelaws {

TAPELAWS_INLINE float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
TAPELAWS_INLINE double fused(double a, double b, double c) { return __fma_rn(a, b, c); }

// A thread's kElements rows or columns of a tile. They come in packs, which alternate with those of the other
// lanes of its warp, so that a warp reads one unbroken stretch of a slab.
template <class T, int kElements, int kLanes>
struct Share {
  static constexpr int kPack = kElements < kQuad ? kElements : kQuad;
  const int first;

  TAPELAWS_METHOD Share(int warp, int lane) : first(warp * kLanes * kElements + lane * kPack) {}

  TAPELAWS_METHOD int place(int element) const {
    return first + element / kPack * kLanes * kPack + element % kPack;
  }

  TAPELAWS_METHOD void read(const T* line, T (&elements)[kElements]) const {
#pragma unroll
    for (int element = 0; element < kElements; element += kPack) {
      const Pack<T, kPack> pack = load_pack<kPack>(line + place(element));
#pragma unroll
      for (int i = 0; i < kPack; ++i) elements[element + i] = pack.element[i];
    }
  }
};

template <class T, bool kFused, int kRows, int kColumns, int kDepth, int kThreadRows, int kThreadColumns>
class Tile {
 public:
  TAPELAWS_INLINE void make_all(const MatmulArgs& args) {
    const Index down = pieces(args.rows, kRows), across = pieces(args.columns, kColumns);
    for (Index unit = blockIdx.x; unit < args.batches * down * across; unit += gridDim.x) {
      const Index batch = unit / (down * across), top = unit / across % down * kRows,
                  left = unit % across * kColumns;
      const Offsets<2> starts(args.batch, batch);
      Tile tile;
      tile.multiply({static_cast<const T*>(args.a) + starts.of[0], top, args.rows, args.depth, args.a_row,
                     args.a_depth},
                    {static_cast<const T*>(args.b) + starts.of[1], left, args.columns, args.depth,
                     args.b_column, args.b_depth},
                    args.depth);
      T* corner = static_cast<T*>(args.out) + (batch * args.rows + top) * args.columns + left;
      const int rows = lesser(args.rows - top, kRows), columns = lesser(args.columns - left, kColumns);
      if (args.columns % Columns::kPack == 0) {
        tile.template store<true>(corner, args.columns, rows, columns);
      } else {
        tile.template store<false>(corner, args.columns, rows, columns);
      }
    }
  }

 private:
  static constexpr int kLanesDown = 4, kLanesAcross = kWarp / kLanesDown;
  static constexpr int kThreads = kRows / kThreadRows * (kColumns / kThreadColumns);
  static constexpr int kWarpsAcross = kColumns / (kLanesAcross * kThreadColumns);
  using Columns = Share<T, kThreadColumns, kLanesAcross>;

  // Bits 1 and 4 of a lane give its rows, and the others its columns. Shared memory serves a vector load
  // in half the time if each lane has the same address as the lane that is one or two away.
  TAPELAWS_METHOD Tile()
      : rows_(threadIdx.x / kWarp / kWarpsAcross, (threadIdx.x >> 1 & 1) | (threadIdx.x >> 3 & 2)),
        columns_(threadIdx.x / kWarp % kWarpsAcross, (threadIdx.x & 1) | (threadIdx.x >> 1 & 6)) {}

  TAPELAWS_METHOD void multiply(Feed<T, kRows, kDepth, kThreads> a, Feed<T, kColumns, kDepth, kThreads> b,
                                Index depth) {
    __shared__ Slab<T, kRows, kDepth> a_slabs[2];
    __shared__ Slab<T, kColumns, kDepth> b_slabs[2];
    T a_elements[2][kThreadRows], b_elements[2][kThreadColumns];
    int side = 0;
    // Past the end of k each product is -0.0, which changes no total. +0.0 would turn -0.0 into +0.0.
    const auto fetch = [&](Index left) { a.fetch(left, -T(0)), b.fetch(left, T(0)); };
    const auto turn_over = [&] {
      side ^= 1;
      a.store(a_slabs[side]), b.store(b_slabs[side]);
      __syncthreads();
    };
    const auto read = [&](int k) {
      rows_.read(a_slabs[side].elements[k], a_elements[k % 2]);
      columns_.read(b_slabs[side].elements[k], b_elements[k % 2]);
    };
    fetch(depth);
    turn_over();
    read(0);
    for (Index left = depth - kDepth; left > -kDepth; left -= kDepth) {
      fetch(left);
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        // After the last slab this passes on elements that are never used, which saves a branch.
        if (k == kDepth - 1) turn_over();
        read((k + 1) % kDepth);
        add_products(a_elements[k % 2], b_elements[k % 2]);
      }
    }
  }

  TAPELAWS_METHOD void add_products(const T (&a)[kThreadRows], const T (&b)[kThreadColumns]) {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
#pragma unroll
      for (int j = 0; j < kThreadColumns; ++j) {
        totals_[i][j] = kFused ? fused(a[i], b[j], totals_[i][j]) : totals_[i][j] + a[i] * b[j];
      }
    }
  }

  // The result has only so many `rows` and `columns` within this tile.
  template <bool kAligned>
  TAPELAWS_METHOD void store(T* corner, Index row_stride, int rows, int columns) const {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
#pragma unroll
      for (int j = 0; j < kThreadColumns; j += Columns::kPack) {
        const int row = rows_.place(i), column = columns_.place(j);
        if (row >= rows || column >= columns) continue;
        Pack<T, Columns::kPack> pack;
        for (int n = 0; n < Columns::kPack; ++n) pack.element[n] = totals_[i][j + n];
        T* to = corner + row * row_stride + column;
        kAligned ? store_pack(to, pack) : store_elements(to, pack, columns - column);
      }
    }
  }

  const Share<T, kThreadRows, kLanesDown> rows_;
  const Columns columns_;
  T totals_[kThreadRows][kThreadColumns] = {};
};

}  // namespace tapelaws
