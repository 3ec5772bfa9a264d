// The `fast` softmax and log-softmax of a row that fits in the registers of a warp or of a block, so that it
// is read once and written once. The row functions run on a thread's own columns, as if those were the row.
#pragma once

#include "rows.h"
#include "warp.cuh"

namespace tapelaws {

// It passes over a NaN, as a row's maximum may.
struct Greater : Greatest {
  template <class T>
  TAPELAWS_INLINE T of(T held, T term) {
    return term > held ? term : held;
  }
};

// A `Row` whose visits and terms are given a place among the thread's kHeldColumns, not a column.
template <class T, int kThreads>
struct HeldRow {
  Index columns;

  TAPELAWS_INLINE int column_at(int place) { return place * kThreads + threadIdx.x % kThreads; }

  // It goes by groups, whose arithmetic can overlap, and so it may visit some places past the end.
  template <class Visit>
  TAPELAWS_METHOD void each(Visit visit) const {
    constexpr int kGroup = 4;
#pragma unroll
    for (int first = 0; first < kHeldColumns; first += kGroup) {
      if (first * kThreads >= int(columns)) break;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) visit(first + i);
    }
  }

  template <class Exponent>
  TAPELAWS_METHOD void exponentials(T* out, Exponent exponent) const {
    each([=](int place) { out[place] = exponential(exponent(place)); });
  }

  template <class Term>
  TAPELAWS_METHOD T max(Term term) const {
    const T of_warp = over_warp<Greater>(term);
    if constexpr (kThreads == kWarp) {
      return of_warp;
    } else {
      __shared__ T of_warps[kThreads / kWarp];
      if (warp_lane() == 0) of_warps[threadIdx.x / kWarp] = of_warp;
      __syncthreads();
      return thread_fold<Greater, T, 1, kThreads / kWarp>(0, kThreads / kWarp,
                                                          [](Index warp) { return of_warps[warp]; });
    }
  }

  // A lane of the tree is one fold, so a block of threads must hand its terms to a warp for each sum block.
  template <class Term>
  TAPELAWS_METHOD T sum(Term term) const {
    if constexpr (kThreads == kWarp) {
      return over_warp<Plus>(term);
    } else {
      static_assert(kThreads * kHeldColumns == 2 * kSumBlock, "the tree of two blocks is their sum");
      __shared__ T terms[2 * kSumBlock], of_blocks[2];
      each([=](int place) { terms[column_at(place)] = term(place); });
      __syncthreads();
      if (const int block = threadIdx.x / kWarp; block < 2) {
        const T total = warp_tree<Plus, T, 16>(block * kSumBlock, lesser(columns, (block + 1) * kSumBlock),
                                               [](Index column) { return terms[column]; });
        if (warp_lane() == 0) of_blocks[block] = total;
      }
      __syncthreads();
      return of_blocks[0] + of_blocks[1];
    }
  }

  template <class Combine, class Term>
  TAPELAWS_METHOD T over_warp(Term term) const {
    T held = Combine::template start<T>();
    each([&](int place) { held = Combine::of(held, term(place)); });
    return warp_halved<Combine>(held);
  }
};

template <class T, RowFunction kFunction, int kThreads>
TAPELAWS_INLINE void map_held_rows(const RowArgs& args) {
  using Row = HeldRow<T, kThreads>;
  const int columns = args.columns;
#pragma unroll 1
  for (Index row = grid_thread() / kThreads; row < args.rows; row += grid_threads() / kThreads) {
    const T* in = static_cast<const T*>(args.in[0]) + row * args.columns + Row::column_at(0);
    T* out = static_cast<T*>(args.out) + row * args.columns + Row::column_at(0);
    const int left = columns - Row::column_at(0);
    T x[kHeldColumns], spare[kHeldColumns] = {};
    // Softmax has no use for a column once it has its exponential, which halves its registers.
    T* const y = kFunction == RowFunction::softmax ? x : spare;
    // Past the end, -inf changes no maximum, and its exponential no sum.
#pragma unroll
    for (int place = 0; place < kHeldColumns; ++place) {
      x[place] = place * kThreads < left ? in[place * kThreads] : Greater::start<T>();
    }
    RowFunctions<T, Row>::template apply<kFunction>({y, {x}, args.scalar, 1, args.columns}, 0,
                                                    {args.columns});
    Row{args.columns}.each([&](int place) {
      if (place * kThreads < left) out[place * kThreads] = y[place];
    });
  }
}

}  // namespace tapelaws
