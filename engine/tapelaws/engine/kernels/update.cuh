// Optimizer steps: one launch for all parameters, and a thread block for each chunk.
#pragma once

#include "grid.cuh"
#include "update.h"

namespace tapelaws {

TAPELAWS_INLINE float exact_sqrt(float x) { return __fsqrt_rn(x); }
TAPELAWS_INLINE double exact_sqrt(double x) { return __dsqrt_rn(x); }

template <class T>
struct ThreadCell {
  using Value = T;
  TAPELAWS_INLINE T load(const T* from) { return *from; }
  TAPELAWS_INLINE void store(T* to, T value) { *to = value; }
  TAPELAWS_INLINE T repeat(T value) { return value; }
  TAPELAWS_INLINE T sqrt(T x) { return exact_sqrt(x); }
};

template <class T, UpdateKernel kKernel>
TAPELAWS_INLINE void update_chunks(const UpdateArgs& args) {
  for (Index chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
    const UpdateItem& item = *item_of(args, chunk);
    const Update<T> update = typed_update<T>(item);
    const Index start = (chunk - item.first_chunk) * kUpdateChunk,
                end = lesser(item.cells, start + kUpdateChunk);
    for (Index cell = start + threadIdx.x; cell < end; cell += kBlockThreads) {
      Rules<ThreadCell<T>, T>::template apply<kKernel>(update, cell);
    }
  }
}

}  // namespace tapelaws
