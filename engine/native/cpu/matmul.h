// Matrix products: how the operands are cut up and laid out for the loops of tiles.h.
#pragma once

#include "cpu/kernels.h"
#include "cpu/tiles.h"

namespace tapelaws::cpu {
namespace {

static_assert(kPanelRows % kPackedRows == 0 && kPackedRows % kTileRows == 0);
static_assert(kPanelRowBytes % (kTileVectors * TAPELAWS_VECTOR_BYTES) == 0);

// Lays `width` rows of a, or columns of b, out as strips that a tile reads front to back.
template <class T, int kStrip>
void pack(T* __restrict panel, const T* __restrict in, Index width, Index depth, Index width_stride,
          Index depth_stride) {
  const Index whole = width - width % kStrip;
  if (whole < width) __builtin_memset(panel + whole * depth, 0, kStrip * depth * sizeof(T));
  if (depth_stride == 1 && width_stride != 1) {
    for (Index start = 0; start < width; start += kStrip) {
      copy_turned(panel + start * depth, kStrip, in + start * width_stride, width_stride,
                  lesser(kStrip, width - start), depth);
    }
    return;
  }
  // Several steps of k at a time, so that both sides go through whole cache lines.
  for (Index first = 0; first < depth; first += kStreamedDepth) {
    const Index last = lesser(depth, first + kStreamedDepth);
    for (Index k = last; k < lesser(depth, last + kStreamedDepth); ++k) {
      for (Index i = 0; i < width; i += kLineElements<T>) __builtin_prefetch(in + k * depth_stride + i);
    }
    for (Index start = 0; start < whole; start += kStrip) {
#pragma GCC unroll 8
      for (Index k = first; k < first + kStreamedDepth; ++k) {
        if (k == last) break;
        __builtin_memcpy(panel + start * depth + k * kStrip, in + k * depth_stride + start,
                         kStrip * sizeof(T));
      }
    }
    for (Index k = first; k < last; ++k) {
      for (Index i = whole; i < width; ++i)
        panel[whole * depth + k * kStrip + i - whole] = in[k * depth_stride + i];
    }
  }
}

// One matrix of a batch. Each operand is contiguous along one of its two axes.
template <class T, bool kFused>
struct Product {
  const MatmulArgs& args;
  T* out;
  const T *a, *b;
  bool resumes = false;  // Only for `by_panels`.

  // A panel of b stays in the second cache while the strips of a pass over it.
  void by_panels(Range rows, Range columns, T* a_panel) const {
    constexpr Index kPanelColumns = kPanelRowBytes / sizeof(T);
    T* const b_panel = a_panel + kPanelRows * kPanelDepth;
    for (Index left = columns.begin; left < columns.end; left += kPanelColumns) {
      const Index width = lesser(kPanelColumns, columns.end - left);
      for (Index k = 0; k < args.depth; k += kPanelDepth) {
        const Index depth = lesser(kPanelDepth, args.depth - k);
        pack<T, kTileColumns<T>>(b_panel, b + k * args.b_depth + left * args.b_column, width, depth,
                                 args.b_column, args.b_depth);
        for (Index top = rows.begin; top < rows.end; top += kTileRows) {
          Strip<T> strip{out + top * args.columns + left,
                         args.columns,
                         a + top * args.a_row + k * args.a_depth,
                         args.a_row,
                         b_panel,
                         kTileColumns<T>,
                         kTileColumns<T> * depth,
                         rows.end - top,
                         width,
                         depth,
                         resumes || k > 0};
          if (args.a_depth == 1) {
            multiply_strip<T, kFused, false>(strip);
            continue;
          }
          const Index within = (top - rows.begin) % kPanelRows;
          if (within == 0)
            pack<T, kPackedRows>(a_panel, strip.a, lesser(kPanelRows, strip.rows), depth, 1, args.a_depth);
          strip.a = a_panel + within / kPackedRows * kPackedRows * depth + within % kPackedRows;
          multiply_strip<T, kFused, true>(strip);
        }
      }
    }
  }

  // With few rows, packing b would cost as much as the product. These two read it once, where it lies.
  void along_rows_of_b(Range rows, Range columns) const {
    for (Index k = 0; k < args.depth; k += kStreamedDepth) {
      for (Index top = rows.begin; top < rows.end; top += kTileRows) {
        multiply_strip<T, kFused, false>(
            {out + top * args.columns + columns.begin, args.columns, a + top * args.a_row + k, args.a_row,
             b + k * args.b_depth + columns.begin, args.b_depth, kTileColumns<T>, rows.end - top,
             columns.end - columns.begin, lesser(kStreamedDepth, args.depth - k), k > 0});
      }
    }
  }

  void along_columns_of_b(Range columns) const {
    for (Index left = columns.begin; left < columns.end; left += kTileColumns<T>) {
      multiply_row_by_rows<T, kFused>(out + left, a, b + left * args.b_column, args.b_column, args.depth);
    }
  }
};

template <class T, bool kFused>
void matmul_region(const MatmulArgs& args, Index batch, Range rows, Range columns, void* panels) {
  const Product<T, kFused> product{args, static_cast<T*>(args.out) + batch * args.rows * args.columns,
                                   static_cast<const T*>(args.a) + offset_at(args.batch, 0, batch),
                                   static_cast<const T*>(args.b) + offset_at(args.batch, 1, batch)};
  const Range whole_tiles{columns.begin, columns.end - (columns.end - columns.begin) % kTileColumns<T>};
  if (args.a_depth == 1 && args.b_column == 1 && args.rows <= kFewRows) {
    product.along_rows_of_b(rows, whole_tiles);
    columns.begin = whole_tiles.end;
  } else if (args.a_depth == 1 && args.b_depth == 1 && args.rows == 1) {
    product.along_columns_of_b(whole_tiles);
    columns.begin = whole_tiles.end;
  }
  product.by_panels(rows, columns, static_cast<T*>(panels));
}

}  // namespace
}  // namespace tapelaws::cpu
