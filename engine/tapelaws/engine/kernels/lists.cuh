// Kernels on a list of tensors: one launch, however long the list is.
#pragma once

#include "maps.h"
#include "packs.cuh"
#include "update.h"
#include "warp.cuh"

namespace tapelaws {

template <class T, UpdateKernel kKernel>
struct Updating {
  const Update<T> u;

  template <int kElements>
  TAPELAWS_METHOD void at(Index element) const {
    const Pack<T, kElements> gradient = load_pack<kElements>(u.gradient + element);
    Pack<T, kElements> packs[kUpdateTensors];
#pragma unroll
    for (int t = 0; t < kUpdateTensors; ++t) {
      packs[t] = u.in[t] ? load_pack<kElements>(u.in[t] + element) : Pack<T, kElements>{};
    }
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      T held[kUpdateTensors];
      for (int t = 0; t < kUpdateTensors; ++t) held[t] = packs[t].element[i];
      Updates<OneElement<T>, T>::template step<kKernel>(u, held, held[0], gradient.element[i]);
      for (int t = 0; t < kUpdateTensors; ++t) packs[t].element[i] = held[t];
    }
#pragma unroll
    for (int t = 0; t < kUpdateTensors; ++t) {
      if (u.out[t]) store_result(u.out[t] + element, packs[t]);
    }
  }
};

template <class T>
struct Scaling {
  const ListItem item;
  const T factor;

  template <int kElements>
  TAPELAWS_METHOD void at(Index element) const {
    Pack<T, kElements> pack = load_pack<kElements>(static_cast<const T*>(item.in) + element);
    for (int i = 0; i < kElements; ++i) pack.element[i] *= factor;
    store_result(static_cast<T*>(item.out) + element, pack);
  }
};

// A thread block works through the quads of a chunk, and then the elements that are left over.
template <class Item, class Work>
TAPELAWS_INLINE void work_through(const Item& item, Index chunk, const Work& work) {
  const Index start = (chunk - item.first_chunk) * kChunk;
  const int elements = lesser(item.elements - start, kChunk), in_quads = elements / kQuad * kQuad,
            thread = threadIdx.x;
#pragma unroll 1
  for (int element = thread * kQuad; element < in_quads; element += kBlockThreads * kQuad) {
    work.template at<kQuad>(start + element);
  }
  if (in_quads + thread < elements) work.template at<1>(start + in_quads + thread);
}

template <class T, UpdateKernel kKernel>
TAPELAWS_INLINE void update_list(const UpdateArgs& args) {
  for (Index chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
    const UpdateItem& item = *item_of(args, chunk);
    work_through(item, chunk, Updating<T, kKernel>{typed_update<T>(item)});
  }
}

template <class T>
TAPELAWS_INLINE void scale_list(const ListArgs& args) {
  for (Index chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
    const ListItem& item = *item_of(args, chunk);
    work_through(item, chunk, Scaling<T>{item, T(args.scalar)});
  }
}

// A warp a chunk. A term is the map of an element with itself.
template <class T, Map kTerm>
TAPELAWS_INLINE void sum_list(const ListArgs& args) {
  for (Index chunk = grid_warp(); chunk < args.chunks; chunk += grid_warps()) {
    const ListItem item = *item_of(args, chunk);
    const T* in = static_cast<const T*>(item.in);
    const Index block = chunk - item.first_chunk, begin = block * kChunk;
    const T total = warp_tree<Plus, T, 16>(begin, lesser(item.elements, begin + kChunk), [=](Index j) {
      return Element<kTerm>::of(in[j], in[j], T(0), T(0));
    });
    if (warp_lane() == 0) static_cast<T*>(item.out)[block] = total;
  }
}

}  // namespace tapelaws
