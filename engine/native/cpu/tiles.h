// The inner loops of a matrix product. Totals are stored and loaded again between stretches of k, so each
// element is still one fold in ascending k.
#pragma once

#include "cpu/turning.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {
namespace {

// As many totals as the registers hold, beside a row of b, an element of a and an unfused product.
constexpr int kTileRows = TAPELAWS_VECTOR_BYTES == 64 ? 12 : TAPELAWS_VECTOR_BYTES == 32 ? 6 : 4;
constexpr int kTileVectors = 2;
// Packed rows of a lie together in so many, which whole vectors can copy.
constexpr int kPackedRows = 24;

template <class T>
constexpr int kTileColumns = kTileVectors * kVectorElements<T>;

template <bool kFused, class Value>
TAPELAWS_INLINE Value plus_product(Value total, Value p, Value q) {
  return kFused ? fused(p, q, total) : total + p * q;
}

// A few rows of the result, and what they take in over one stretch of k.
template <class T>
struct Strip {
  T* out;
  Index out_row;
  const T* a;
  Index a_row;
  // The next step of k lies `b_depth` on, and the next tile's columns `b_tile` on.
  const T* b;
  Index b_depth, b_tile;
  Index rows, columns, depth;
  bool resumes;
};

// a is either packed, with the rows of one k together, or lies where it is, with k contiguous.
template <class T, bool kFused, bool kPacked, int kRows>
TAPELAWS_INLINE void multiply_tile(const Strip<T>& strip, const T* b, T* out, Index out_row) {
  Vector<T> totals[kRows][kTileVectors];
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kTileVectors; ++n) {
    const int i = n / kTileVectors, v = n % kTileVectors;
    totals[i][v] = strip.resumes ? load(out + i * out_row + v * kVectorElements<T>) : Vector<T>{};
  }
  const Index a_row = kPacked ? 1 : strip.a_row, b_depth = strip.b_depth;
  const T* a = strip.a;
#pragma GCC unroll 4
  for (Index k = strip.depth; k > 0; --k, a += kPacked ? kPackedRows : 1, b += b_depth) {
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kTileVectors; ++n) {
      const int i = n / kTileVectors, v = n % kTileVectors;
      totals[i][v] =
          plus_product<kFused>(totals[i][v], splat(a[i * a_row]), load(b + v * kVectorElements<T>));
    }
  }
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kTileVectors; ++n) {
    const int i = n / kTileVectors, v = n % kTileVectors;
    store(out + i * out_row + v * kVectorElements<T>, totals[i][v]);
  }
}

// b must have whole tiles. A tile at the right edge of the result goes through a full-width copy.
template <class T, bool kFused, bool kPacked, int kRows = kTileRows>
void multiply_strip(const Strip<T>& given) {
  if constexpr (kRows > 1) {
    if (given.rows < kRows) return multiply_strip<T, kFused, kPacked, kRows - 1>(given);
  }
  const Strip<T> strip = given;
  const T* b = strip.b;
  T* out = strip.out;
  for (Index left = strip.columns; left > 0;
       left -= kTileColumns<T>, out += kTileColumns<T>, b += strip.b_tile) {
    const bool whole = left >= kTileColumns<T>;
    T wide[kRows][kTileColumns<T>];
    for (int i = 0; !whole && strip.resumes && i < kRows; ++i) {
      for (int j = 0; j < kTileColumns<T>; ++j) wide[i][j] = j < left ? out[i * strip.out_row + j] : 0;
    }
    multiply_tile<T, kFused, kPacked, kRows>(strip, b, whole ? out : &wide[0][0],
                                             whole ? strip.out_row : kTileColumns<T>);
    for (int i = 0; !whole && i < kRows; ++i)
      __builtin_memcpy(out + i * strip.out_row, wide[i], left * sizeof(T));
  }
}

// One tile of one row, where k is contiguous in both operands. b is turned on its way through the registers.
template <class T, bool kFused>
void multiply_row_by_rows(T* out, const T* a, const T* b, Index b_column, Index depth) {
  constexpr int kLine = kLineElements<T>;
  Vector<T> totals[kTileVectors] = {};
  // Where b's rows all share a few sets of the cache, each vector keeps some lines behind the one before.
  const Index lag = b_column * sizeof(T) % 2048 ? 0 : 8 * kLine, k = depth - depth % kLine;
  for (Index lead = 0; lead < k + (kTileVectors - 1) * lag; lead += kLine) {
#pragma GCC unroll 2
    for (int v = 0; v < kTileVectors; ++v) {
      const Index line = lead - v * lag;
      if (line < 0 || line >= k) continue;
      const T* corner = b + v * kVectorElements<T> * b_column + line;
      asm("" : "+r"(corner));  // Or the compiler keeps a pointer for every row, and runs out of registers.
#pragma GCC unroll 4
      for (int step = 0; step < kLine; step += kLaneElements<T>) {
        const Turned<T> turned = load_turned(corner + step, b_column);
#pragma GCC unroll 4
        for (int n = 0; n < kLaneElements<T>; ++n) {
          totals[v] = plus_product<kFused>(totals[v], splat(a[line + step + n]), turned.columns[n]);
        }
      }
    }
  }
  for (int v = 0; v < kTileVectors; ++v) store(out + v * kVectorElements<T>, totals[v]);
  if (k == depth) return;
  T rest[kLine * kTileColumns<T>];
  copy_turned(rest, kTileColumns<T>, b + k, b_column, kTileColumns<T>, depth - k);
  multiply_strip<T, kFused, false, 1>(
      {out, 0, a + k, 0, rest, kTileColumns<T>, 0, 1, kTileColumns<T>, depth - k, true});
}

}  // namespace
}  // namespace tapelaws::cpu
