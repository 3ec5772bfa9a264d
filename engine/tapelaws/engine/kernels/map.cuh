// Element-by-element kernels: a thread makes a quad of the result where it can, and otherwise one element.
#pragma once

#include "grid.cuh"
#include "maps.h"
#include "packs.cuh"

namespace tapelaws {

// Along the walk's last axis, an input either is contiguous or repeats one element.
template <class T, Map kMap, int kElements>
TAPELAWS_INLINE void map_packs(const MapArgs& args, Index begin, Index end) {
  constexpr int kInputs = Element<kMap>::kInputs;
#pragma unroll 1
  for (Index element = begin + grid_thread() * kElements; element < end;
       element += grid_threads() * kElements) {
    const Offsets<kInputs> offsets(args.walk, element);
    Pack<T, kElements> in[kMaxInputs] = {}, out;
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const T* from = static_cast<const T*>(args.in[input]) + offsets.of[input];
      in[input] = args.walk.stride[input][args.walk.rank - 1] ? load_pack<kElements>(from)
                                                              : pack_of<kElements>(*from);
    }
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      out.element[i] =
          Element<kMap>::of(in[0].element[i], in[1].element[i], in[2].element[i], T(args.scalar));
    }
    store_pack(static_cast<T*>(args.out) + element, out);
  }
}

template <class T, Map kMap>
TAPELAWS_INLINE void map_elements(const MapArgs& args) {
  const bool runs_are_aligned = args.walk.rank == 1 || args.walk.extent[args.walk.rank - 1] % kQuad == 0;
  const Index in_quads = runs_are_aligned ? args.elements / kQuad * kQuad : 0;
  map_packs<T, kMap, kQuad>(args, 0, in_quads);
  map_packs<T, kMap, 1>(args, in_quads, args.elements);
}

template <class T>
TAPELAWS_INLINE void cast_elements(const CastArgs& args) {
#pragma unroll 1
  for (Index element = grid_thread(); element < args.elements; element += grid_threads()) {
    static_cast<T*>(args.out)[element] =
        T(static_cast<const typename OtherFloat<T>::Type*>(args.in)[element]);
  }
}

}  // namespace tapelaws
