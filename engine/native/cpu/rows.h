// Row functions: a thread takes whole rows, and vectors run along them.
#pragma once

#include "cpu/exponentials.h"
#include "cpu/kernels.h"
#include "cpu/lanes.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {
namespace {

constexpr Index kShortRow = 512;

struct Greater {
  template <class T>
  TAPELAWS_INLINE T of(T held, T term) {
    return term > held ? term : held;
  }
};

template <class T>
struct Lanes {
  T lanes[kSumLanes] = {};

  TAPELAWS_METHOD void add(int lane, T term) { lanes[lane] += term; }

  TAPELAWS_METHOD T halved() { return cpu::halved<Plus>(lanes); }

  template <class Term>
  TAPELAWS_INLINE T block_sum(Index begin, Index end, Term term) {
    constexpr int kWidth = kVectorElements<T>, kVectors = kSumLanes / kWidth;
    Vector<T> totals[kVectors];
    for (Vector<T>& total : totals) total = Vector<T>{};
    for (; begin + kSumLanes <= end; begin += kSumLanes) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        T terms[kWidth];
#pragma omp simd
        for (int i = 0; i < kWidth; ++i) terms[i] = term(begin + v * kWidth + i);
        totals[v] += load(terms);
      }
    }
    T lanes[kSumLanes];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) store(lanes + v * kWidth, totals[v]);
#pragma omp simd
    for (Index j = begin; j < end; ++j) lanes[j - begin] += term(j);
    return cpu::halved<Plus>(lanes);
  }
};

template <class T, bool kTree>
struct Row {
  Index columns;
  const T *next_in = nullptr, *next_out = nullptr;  // Fetched while the exponentials leave memory idle.

  template <class Visit>
  TAPELAWS_METHOD void each(Visit visit) const {
#pragma omp simd
    for (Index j = 0; j < columns; ++j) visit(j);
  }

  template <class Exponent>
  TAPELAWS_METHOD void exponentials(T* out, Exponent exponent) const {
    if (!next_in) return cpu::exponentials(out, columns, exponent);
    for (Index done = 0; done < columns; done += kExponentialsAtOnce) {
      const Index count = lesser(kExponentialsAtOnce, columns - done);
      prefetch(next_in + done, count), prefetch(next_out + done, count);
      cpu::exponentials(out + done, count, [=](Index j) { return exponent(done + j); });
    }
  }

  template <class Term>
  TAPELAWS_METHOD T sum(Term term) const {
    if constexpr (kTree) {
      return columns <= kSumBlock ? Lanes<T>::block_sum(0, columns, term)
                                  : long_tree<Lanes<T>>(0, columns, term);
    }
    T total = 0;
    for (Index j = 0; j < columns; ++j) total += term(j);
    return total;
  }

  template <class Term>
  TAPELAWS_METHOD T max(Term term) const {
    T most = term(0);
    Index j = 0;
    if (columns >= kSumLanes) {
      T lanes[kSumLanes];
      for (T& lane : lanes) lane = most;
      for (; j + kSumLanes <= columns; j += kSumLanes) {
#pragma omp simd
        for (int lane = 0; lane < kSumLanes; ++lane) lanes[lane] = Greater::of(lanes[lane], term(j + lane));
      }
      most = halved<Greater>(lanes);
    }
    for (; j < columns; ++j) most = Greater::of(most, term(j));
    return most;
  }
};

template <class T, RowFunction kFunction, bool kTree>
__attribute__((flatten)) void map_rows(const RowArgs& args, Range rows) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    const T *const in = static_cast<const T*>(args.in[0]), *const out = static_cast<const T*>(args.out);
    Row<T, kTree> along{args.columns};
    // A short row is too little work to keep memory busy by itself.
    if (args.columns <= kShortRow) {
      prefetch(in + (row + 2) * args.columns, args.columns);
      prefetch(out + (row + 2) * args.columns, args.columns);
    } else {
      along.next_in = in + (row + 1) * args.columns, along.next_out = out + (row + 1) * args.columns;
    }
    RowFunctions<T, Row<T, kTree>>::template apply<kFunction>(args, row, along);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
