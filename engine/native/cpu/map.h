// Cell-by-cell kernels.
#pragma once

#include "cpu/runs.h"

namespace tapelaws::cpu {
namespace {

// Bit i of kMoving says whether input i moves along a run, or is one cell repeated.
template <class T, Map kMap, unsigned kMoving>
void map_runs(const MapArgs& args, Range cells) {
  constexpr int kInputs = Cell<kMap>::kInputs;
  const T scalar = T(args.scalar);
  for_each_run<kInputs>(args.walk, cells, [&](Index position, Index length, const Index* offsets) {
    const auto input = [&](int i) {
      return i < kInputs ? static_cast<const T*>(args.in[i]) + offsets[i] : &scalar;
    };
    const T *a = input(0), *b = input(1), *c = input(2);
    const T a0 = *a, b0 = *b, c0 = *c, k = scalar;
    T* out = static_cast<T*>(args.out) + position;
#pragma omp simd
    for (Index i = 0; i < length; ++i) {
      out[i] = Cell<kMap>::of(kMoving & 1 ? a[i] : a0, kMoving & 2 ? b[i] : b0, kMoving & 4 ? c[i] : c0, k);
    }
  });
}

// Picks the loop that fits the inputs' strides, one input at a time. Every inner stride is 0 or 1.
template <class T, Map kMap, int kInput = 0, unsigned kMoving = 0>
void map_cells(const MapArgs& args, Range cells) {
  if constexpr (kInput == Cell<kMap>::kInputs) {
    map_runs<T, kMap, kMoving>(args, cells);
  } else if (inner_stride(args.walk, kInput)) {
    map_cells<T, kMap, kInput + 1, kMoving | 1 << kInput>(args, cells);
  } else {
    map_cells<T, kMap, kInput + 1, kMoving>(args, cells);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
