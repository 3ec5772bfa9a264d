// Optimizer steps: one launch for all parameters, and a thread block for each chunk.
#pragma once

#include "grid.cuh"
#include "update.h"

namespace tapelaws {

template <class T, UpdateKernel kKernel>
TAPELAWS_INLINE void update_chunks(const UpdateArgs& args) {
  for (Index chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
    const UpdateItem& item = *item_of(args, chunk);
    const Update<T> update = typed_update<T>(item);
    const Index start = (chunk - item.first_chunk) * kUpdateChunk,
                end = lesser(item.cells, start + kUpdateChunk);
    for (Index cell = start + threadIdx.x; cell < end; cell += kBlockThreads) {
      Rules<OneCell<T>, T>::template apply<kKernel>(update, cell);
    }
  }
}

}  // namespace tapelaws
