// The inner loops of a matrix product. Totals are stored and loaded again between stretches of k, so each
// cell is still one fold in ascending k.
#pragma once

#include "cpu/turning.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {
namespace {

// As many totals as the registers hold, beside a row of b, a cell of a and an unfused product.
constexpr int kTileRows = TAPELAWS_VECTOR_BYTES == 64 ? 12 : TAPELAWS_VECTOR_BYTES == 32 ? 6 : 4;
constexpr int kTileVectors = 2;

template <class T>
constexpr int kTileColumns = kTileVectors * kVectorCells<T>;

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
    totals[i][v] = strip.resumes ? load(out + i * out_row + v * kVectorCells<T>) : Vector<T>{};
  }
  const Index a_row = kPacked ? 1 : strip.a_row, b_depth = strip.b_depth;
  const T* a = strip.a;
#pragma GCC unroll 4
  for (Index k = strip.depth; k > 0; --k, a += kPacked ? kTileRows : 1, b += b_depth) {
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kTileVectors; ++n) {
      const int i = n / kTileVectors, v = n % kTileVectors;
      totals[i][v] = plus_product<kFused>(totals[i][v], splat(a[i * a_row]), load(b + v * kVectorCells<T>));
    }
  }
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kTileVectors; ++n) {
    const int i = n / kTileVectors, v = n % kTileVectors;
    store(out + i * out_row + v * kVectorCells<T>, totals[i][v]);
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
  constexpr int kLine = 64 / sizeof(T), kAhead = 4 * kLine;
  static_assert(kTileVectors == 2);
  Vector<T> totals[kTileVectors] = {};
  const auto take = [&](int v, Index k) __attribute__((always_inline)) {
    const T* corner = b + v * kVectorCells<T> * b_column + k;
    const Turned<T> turned = load_turned(corner, b_column);
#pragma GCC unroll 4
    for (int n = 0; n < kLaneCells<T>; ++n) {
      totals[v] = plus_product<kFused>(totals[v], splat(a[k + n]), turned.columns[n]);
    }
  };
  // The second vector keeps a cache line behind the first, since b's rows may all share a set of the cache.
  const Index k = depth - depth % kLine;
  for (Index line = 0; line <= k; line += kLine) {
    for (int row = 0; row < kTileColumns<T>; ++row) __builtin_prefetch(b + row * b_column + line + kAhead);
#pragma GCC unroll 4
    for (int step = 0; step < kLine; step += kLaneCells<T>) {
      if (line < k) take(0, line + step);
      if (line > 0) take(1, line - kLine + step);
    }
  }
  for (int v = 0; v < kTileVectors; ++v) store(out + v * kVectorCells<T>, totals[v]);
  if (k == depth) return;
  T rest[kLine * kTileColumns<T>];
  copy_turned(rest, kTileColumns<T>, b + k, b_column, kTileColumns<T>, depth - k);
  multiply_strip<T, kFused, false, 1>(
      {out, 0, a + k, 0, rest, kTileColumns<T>, 0, 1, kTileColumns<T>, depth - k, true});
}

}  // namespace
}  // namespace tapelaws::cpu
