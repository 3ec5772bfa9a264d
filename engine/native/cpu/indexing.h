// Kernels that move elements.
#pragma once

#include "cpu/runs.h"
#include "cpu/turning.h"

namespace tapelaws::cpu {
namespace {

// Most runs are too short to repay a call to memcpy.
template <class T>
TAPELAWS_INLINE void copy_run(T* __restrict out, const T* __restrict in, Index length) {
  Index i = 0;
  for (; i + kVectorElements<T> <= length; i += kVectorElements<T>) store(out + i, load(in + i));
  for (; i < length; ++i) out[i] = in[i];
}

template <class T>
void copy_elements(const CopyArgs& args, Range elements) {
  const Index in_step = inner_stride(args.walk, 0), out_step = inner_stride(args.walk, 1);
  for_each_run<2>(args.walk, elements, [&](Index, Index length, const Index* offsets) {
    const T* in = static_cast<const T*>(args.in) + args.in_start + offsets[0];
    T* out = static_cast<T*>(args.out) + args.out_start + offsets[1];
    if (in_step == 1 && out_step == 1) return copy_run(out, in, length);
    for (Index i = 0; i < length; ++i) out[i * out_step] = in[i * in_step];
  });
}

// The walk's last axis is contiguous in the result, and the one before it in the input. A band is
// `kTurnedSide` rows of one matrix of the result.
template <class T>
void copy_bands(const CopyArgs& args, Range bands) {
  const Walk& walk = args.walk;
  const Index rows = walk.extent[walk.rank - 2], columns = walk.extent[walk.rank - 1];
  const Index in_stride = walk.stride[0][walk.rank - 1], out_stride = walk.stride[1][walk.rank - 2];
  const Index bands_each = pieces(rows, kTurnedSide);
  for (Index band = bands.begin; band < bands.end; ++band) {
    const Index top = band % bands_each * kTurnedSide, position = (band / bands_each * rows + top) * columns;
    const T* in = static_cast<const T*>(args.in) + args.in_start + offset_at(walk, 0, position);
    T* out = static_cast<T*>(args.out) + args.out_start + offset_at(walk, 1, position);
    for (Index left = 0; left < columns; left += kTurnedSide) {
      copy_turned(out + left, out_stride, in + left * in_stride, in_stride,
                  lesser(kTurnedSide, columns - left), lesser(kTurnedSide, rows - top));
    }
  }
}

// Calls `visit(out, in, j)` for each row j of the result, with the start of the input's matrix beside it.
template <class T, class Visit>
TAPELAWS_INLINE void for_each_row(const IndexArgs& args, Range rows, Visit visit) {
  const T* in = static_cast<const T*>(args.in) + rows.begin / args.out_extent * args.in_extent * args.inner;
  for (Index row = rows.begin, j = row % args.out_extent; row < rows.end; ++row) {
    visit(static_cast<T*>(args.out) + row * args.inner, in, j);
    if (++j == args.out_extent) j = 0, in += args.in_extent * args.inner;
  }
}

template <class T>
void gather(const IndexArgs& args, Range rows) {
  for_each_row<T>(args, rows, [&](T* out, const T* in, Index j) {
    copy_run(out, in + args.picks[j] * args.inner, args.inner);
  });
}

template <class T>
void scatter_add(const IndexArgs& args, Range rows) {
  const Index inner = args.inner;
  for_each_row<T>(args, rows, [&](T* __restrict out, const T* __restrict in, Index j) {
    for (Index i = 0; i < inner; ++i) out[i] = 0;
    for (Index n = args.starts[j]; n < args.starts[j + 1]; ++n) {
      const T* terms = in + args.picks[n] * inner;
      for (Index i = 0; i < inner; ++i) out[i] += terms[i];
    }
  });
}

template <class T>
void at_targets(const AtTargetsArgs& args, Range rows) {
  T* out = static_cast<T*>(args.out);
  __builtin_memset(out + rows.begin * args.columns, 0, (rows.end - rows.begin) * args.columns * sizeof(T));
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index element = row * args.columns + args.targets[row];
    out[element] = static_cast<const T*>(args.in)[element * args.step];
  }
}

}  // namespace
}  // namespace tapelaws::cpu
