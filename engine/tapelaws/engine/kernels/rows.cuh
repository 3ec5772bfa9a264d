// Row functions: a warp a row. Column j always goes to lane j mod 32.
#pragma once

#include "rows.h"
#include "warp.cuh"

namespace tapelaws {

template <class T>
struct WarpLanes {
  T mine = 0;

  TAPELAWS_METHOD void add(int lane, T term) { mine = lane == warp_lane() ? mine + term : mine; }
  TAPELAWS_METHOD T halved() const { return warp_halved<Plus>(mine); }

  template <class Term>
  TAPELAWS_INLINE T block_sum(Index begin, Index end, Term term) {
    return warp_tree<Plus, T, 16>(begin, end, term);
  }
};

template <class T, bool kTree>
struct WarpRow {
  Index columns;

  template <class Visit>
  TAPELAWS_METHOD void each(Visit visit) const {
#pragma unroll 4
    for (Index j = warp_lane(); j < columns; j += kWarp) visit(j);
  }

  template <class Exponent>
  TAPELAWS_METHOD void exponentials(T* out, Exponent exponent) const {
    each([=](Index j) { out[j] = exponential(exponent(j)); });
  }

  template <class Term>
  TAPELAWS_METHOD T sum(Term term) const {
    if constexpr (!kTree) return warp_fold<T>(columns, term);
    return columns <= kSumBlock ? WarpLanes<T>::block_sum(0, columns, term)
                                : long_tree<WarpLanes<T>>(0, columns, term);
  }

  template <class Term>
  TAPELAWS_METHOD T max(Term term) const {
    return warp_tree<Greatest, T, 16>(0, columns, term);
  }
};

template <class T, RowFunction kFunction, bool kTree>
TAPELAWS_INLINE void map_rows(const RowArgs& args) {
  for (Index row = grid_warp(); row < args.rows; row += grid_warps()) {
    RowFunctions<T, WarpRow<T, kTree>>::template apply<kFunction>(args, row, {args.columns});
  }
}

}  // namespace tapelaws
