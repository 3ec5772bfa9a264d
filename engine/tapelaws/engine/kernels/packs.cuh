// Neighbouring elements that one instruction loads or stores. Every array starts at an aligned address.
#pragma once

#include "walk.h"

namespace tapelaws {

template <class T, int kElements>
struct alignas(sizeof(T) * kElements < 16 ? sizeof(T) * kElements : 16) Pack {
  T element[kElements];
};

template <class T>
using Quad = Pack<T, kQuad>;

// The emulator reports a pack that is not aligned.
#ifndef TAPELAWS_REQUIRE_ALIGNED
#define TAPELAWS_REQUIRE_ALIGNED(address, bytes)
#endif

template <int kElements, class T>
TAPELAWS_INLINE Pack<T, kElements> load_pack(const T* from) {
  TAPELAWS_REQUIRE_ALIGNED(from, alignof(Pack<T, kElements>));
  return *reinterpret_cast<const Pack<T, kElements>*>(from);
}

template <int kElements, class T>
TAPELAWS_INLINE void store_pack(T* to, const Pack<T, kElements>& pack) {
  TAPELAWS_REQUIRE_ALIGNED(to, alignof(Pack<T, kElements>));
  *reinterpret_cast<Pack<T, kElements>*>(to) = pack;
}

// The same, to global memory. NVRTC splits a plain store there if it may overlap an earlier load.
template <int kElements, class T>
TAPELAWS_INLINE void store_result(T* to, const Pack<T, kElements>& pack) {
#ifdef __CUDACC__
  if constexpr (kElements == kQuad && sizeof(T) == sizeof(float)) {
    __stwb(reinterpret_cast<float4*>(to),
           make_float4(pack.element[0], pack.element[1], pack.element[2], pack.element[3]));
  } else
#endif
    store_pack(to, pack);
}

template <int kElements, class T>
TAPELAWS_INLINE Pack<T, kElements> pack_of(T value) {
  Pack<T, kElements> pack;
  for (int i = 0; i < kElements; ++i) pack.element[i] = value;
  return pack;
}

// These two take any address, and touch at most `count` elements.
template <class T>
TAPELAWS_INLINE Quad<T> load_elements(const T* from, int count, T padding) {
  Quad<T> quad;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) quad.element[i] = i < count ? from[i] : padding;
  return quad;
}

template <int kElements, class T>
TAPELAWS_INLINE void store_elements(T* to, const Pack<T, kElements>& pack, int count) {
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    if (i < count) to[i] = pack.element[i];
  }
}

}  // namespace tapelaws
