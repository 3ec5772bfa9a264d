// Matrix products over packed panels. A tile of totals is stored and loaded again between panels of k, so
// each cell is still one fold in ascending k.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vectors.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {
namespace {

// As many totals as the registers hold, beside a row of b, a cell of a and an unfused product.
constexpr int kTileRows = TAPELAWS_VECTOR_BYTES == 64 ? 12 : TAPELAWS_VECTOR_BYTES == 32 ? 6 : 4;
constexpr int kTileVectors = 2;

template <class T>
constexpr int kTileColumns = kTileVectors * kVectorCells<T>;

static_assert(kPanelRows % kTileRows == 0 && kPanelColumns % kTileColumns<float> == 0);

// Lays `width` rows of a, or columns of b, out as strips that a tile reads front to back.
template <class T, int kStrip>
void pack(T* __restrict panel, const T* __restrict in, Index width, Index depth, Index width_stride,
          Index depth_stride) {
  for (Index start = 0; start < width; start += kStrip, in += kStrip * width_stride) {
    const Index count = lesser(kStrip, width - start);
    for (Index k = 0; k < depth; ++k, panel += kStrip) {
      const T* cells = in + k * depth_stride;
      if (count < kStrip) {
        for (int i = 0; i < kStrip; ++i) panel[i] = 0;
        for (int i = 0; i < count; ++i) panel[i] = cells[i * width_stride];
      } else if (width_stride == 1) {
        __builtin_memcpy(panel, cells, kStrip * sizeof(T));
      } else {
        for (int i = 0; i < kStrip; ++i) panel[i] = cells[i * width_stride];
      }
    }
  }
}

template <class T, bool kFused, int kRows>
void multiply_tile(const T* a, const T* b, Index depth, T* out, Index out_stride, bool resume) {
  Vector<T> totals[kRows][kTileVectors];
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kTileVectors; ++n) {
    const int i = n / kTileVectors, v = n % kTileVectors;
    totals[i][v] = resume ? load(out + i * out_stride + v * kVectorCells<T>) : Vector<T>{};
  }
  for (Index k = 0; k < depth; ++k, a += kTileRows, b += kTileColumns<T>) {
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kTileVectors; ++n) {
      const int i = n / kTileVectors, v = n % kTileVectors;
      const Vector<T> p = splat(a[i]), q = load(b + v * kVectorCells<T>);
      totals[i][v] = kFused ? fused(p, q, totals[i][v]) : totals[i][v] + p * q;
    }
  }
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kTileVectors; ++n) {
    const int i = n / kTileVectors, v = n % kTileVectors;
    store(out + i * out_stride + v * kVectorCells<T>, totals[i][v]);
  }
}

// A tile at the bottom edge has fewer rows. One at the right edge goes through a full-width copy.
template <class T, bool kFused, int kRows = kTileRows>
void multiply_any_tile(const T* a, const T* b, Index depth, T* out, Index out_stride, bool resume, Index rows,
                       Index columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) {
      return multiply_any_tile<T, kFused, kRows - 1>(a, b, depth, out, out_stride, resume, rows, columns);
    }
  }
  if (columns >= kTileColumns<T>)
    return multiply_tile<T, kFused, kRows>(a, b, depth, out, out_stride, resume);
  T wide[kRows][kTileColumns<T>] = {};
  for (int i = 0; resume && i < kRows; ++i)
    __builtin_memcpy(wide[i], out + i * out_stride, columns * sizeof(T));
  multiply_tile<T, kFused, kRows>(a, b, depth, &wide[0][0], kTileColumns<T>, resume);
  for (int i = 0; i < kRows; ++i) __builtin_memcpy(out + i * out_stride, wide[i], columns * sizeof(T));
}

template <class T, bool kFused>
void matmul_region(const MatmulArgs& args, Index batch, Range rows, Range columns, void* panels) {
  const T* a = static_cast<const T*>(args.a) + offset_at(args.batch, 0, batch);
  const T* b = static_cast<const T*>(args.b) + offset_at(args.batch, 1, batch);
  T* out = static_cast<T*>(args.out) + batch * args.rows * args.columns;
  T *a_panel = static_cast<T*>(panels), *b_panel = a_panel + kPanelRows * kPanelDepth;
  for (Index left = columns.begin; left < columns.end; left += kPanelColumns) {
    const Index width = lesser(kPanelColumns, columns.end - left);
    for (Index k = 0; k < args.depth; k += kPanelDepth) {
      const Index depth = lesser(kPanelDepth, args.depth - k);
      pack<T, kTileColumns<T>>(b_panel, b + k * args.b_depth + left * args.b_column, width, depth,
                               args.b_column, args.b_depth);
      for (Index top = rows.begin; top < rows.end; top += kPanelRows) {
        const Index height = lesser(kPanelRows, rows.end - top);
        pack<T, kTileRows>(a_panel, a + top * args.a_row + k * args.a_depth, height, depth, args.a_row,
                           args.a_depth);
        for (Index i = 0; i < height; i += kTileRows) {
          for (Index j = 0; j < width; j += kTileColumns<T>) {
            multiply_any_tile<T, kFused>(a_panel + i * depth, b_panel + j * depth, depth,
                                         out + (top + i) * args.columns + left + j, args.columns, k > 0,
                                         height - i, width - j);
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace tapelaws::cpu
