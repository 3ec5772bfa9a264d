// Neighbouring cells that one instruction loads or stores. Every array starts at an aligned address.
#pragma once

#include "walk.h"

namespace tapelaws {

template <class T, int kCells>
struct alignas(sizeof(T) * kCells < 16 ? sizeof(T) * kCells : 16) Pack {
  T cell[kCells];
};

template <class T>
using Quad = Pack<T, kQuad>;

// The emulator reports a pack that is not aligned.
#ifndef TAPELAWS_REQUIRE_ALIGNED
#define TAPELAWS_REQUIRE_ALIGNED(address, bytes)
#endif

template <int kCells, class T>
TAPELAWS_INLINE Pack<T, kCells> load_pack(const T* from) {
  TAPELAWS_REQUIRE_ALIGNED(from, alignof(Pack<T, kCells>));
  return *reinterpret_cast<const Pack<T, kCells>*>(from);
}

template <int kCells, class T>
TAPELAWS_INLINE void store_pack(T* to, const Pack<T, kCells>& pack) {
  TAPELAWS_REQUIRE_ALIGNED(to, alignof(Pack<T, kCells>));
  *reinterpret_cast<Pack<T, kCells>*>(to) = pack;
}

// The same, to global memory. NVRTC splits a plain store there if it may overlap an earlier load.
template <int kCells, class T>
TAPELAWS_INLINE void store_result(T* to, const Pack<T, kCells>& pack) {
#ifdef __CUDACC__
  if constexpr (kCells == kQuad && sizeof(T) == sizeof(float)) {
    __stwb(reinterpret_cast<float4*>(to),
           make_float4(pack.cell[0], pack.cell[1], pack.cell[2], pack.cell[3]));
  } else
#endif
    store_pack(to, pack);
}

template <int kCells, class T>
TAPELAWS_INLINE Pack<T, kCells> pack_of(T value) {
  Pack<T, kCells> pack;
  for (int i = 0; i < kCells; ++i) pack.cell[i] = value;
  return pack;
}

// These two take any address, and touch at most `count` cells.
template <class T>
TAPELAWS_INLINE Quad<T> load_cells(const T* from, int count, T padding) {
  Quad<T> quad;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) quad.cell[i] = i < count ? from[i] : padding;
  return quad;
}

template <int kCells, class T>
TAPELAWS_INLINE void store_cells(T* to, const Pack<T, kCells>& pack, int count) {
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
    if (i < count) to[i] = pack.cell[i];
  }
}

}  // namespace tapelaws
