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

  template <int kCells>
  TAPELAWS_METHOD void at(Index cell) const {
    const Pack<T, kCells> gradient = load_pack<kCells>(u.gradient + cell);
    Pack<T, kCells> packs[kUpdateTensors];
#pragma unroll
    for (int t = 0; t < kUpdateTensors; ++t) {
      packs[t] = u.in[t] ? load_pack<kCells>(u.in[t] + cell) : Pack<T, kCells>{};
    }
#pragma unroll
    for (int i = 0; i < kCells; ++i) {
      T held[kUpdateTensors];
      for (int t = 0; t < kUpdateTensors; ++t) held[t] = packs[t].cell[i];
      Rules<OneCell<T>, T>::template step<kKernel>(u, held, held[0], gradient.cell[i]);
      for (int t = 0; t < kUpdateTensors; ++t) packs[t].cell[i] = held[t];
    }
#pragma unroll
    for (int t = 0; t < kUpdateTensors; ++t) {
      if (u.out[t]) store_result(u.out[t] + cell, packs[t]);
    }
  }
};

template <class T>
struct Scaling {
  const ListItem item;
  const T factor;

  template <int kCells>
  TAPELAWS_METHOD void at(Index cell) const {
    Pack<T, kCells> pack = load_pack<kCells>(static_cast<const T*>(item.in) + cell);
    for (int i = 0; i < kCells; ++i) pack.cell[i] *= factor;
    store_result(static_cast<T*>(item.out) + cell, pack);
  }
};

// A thread block works through the quads of a chunk, and then the cells that are left over.
template <class Item, class Work>
TAPELAWS_INLINE void work_through(const Item& item, Index chunk, const Work& work) {
  const Index start = (chunk - item.first_chunk) * kChunk;
  const int cells = lesser(item.cells - start, kChunk), in_quads = cells / kQuad * kQuad,
            thread = threadIdx.x;
#pragma unroll 1
  for (int cell = thread * kQuad; cell < in_quads; cell += kBlockThreads * kQuad) {
    work.template at<kQuad>(start + cell);
  }
  if (in_quads + thread < cells) work.template at<1>(start + in_quads + thread);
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

// A warp a chunk. A term is the map of a cell with itself.
template <class T, Map kTerm>
TAPELAWS_INLINE void sum_list(const ListArgs& args) {
  for (Index chunk = grid_warp(); chunk < args.chunks; chunk += grid_warps()) {
    const ListItem item = *item_of(args, chunk);
    const T* in = static_cast<const T*>(item.in);
    const Index block = chunk - item.first_chunk, begin = block * kChunk;
    const T total = warp_tree<Plus, T, 16>(begin, lesser(item.cells, begin + kChunk), [=](Index j) {
      return Cell<kTerm>::of(in[j], in[j], T(0), T(0));
    });
    if (warp_lane() == 0) static_cast<T*>(item.out)[block] = total;
  }
}

}  // namespace tapelaws
