// Optimizer steps: each cell of each tensor is read once and written once.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vectors.h"
#include "kernels/update.h"

namespace tapelaws::cpu {
namespace {

template <class T>
struct VectorOfCells {
  using Value = Vector<T>;
  TAPELAWS_INLINE Value load(const T* from) { return cpu::load(from); }
  TAPELAWS_INLINE void store(T* to, Value value) { cpu::store(to, value); }
  TAPELAWS_INLINE Value repeat(T value) { return splat(value); }
  TAPELAWS_INLINE Value sqrt(Value x) { return square_root(x); }
};

// A large update waits on memory, and the processor alone does not read this far ahead.
template <class T>
constexpr Index kAhead = 2048 / sizeof(T);

template <class T>
TAPELAWS_INLINE void prefetch_item(const UpdateItem& item, Index cell) {
  if (cell >= item.cells) return;
  __builtin_prefetch(static_cast<const T*>(item.gradient) + cell);
  for (const void* tensor : item.in) {
    if (tensor) __builtin_prefetch(static_cast<const T*>(tensor) + cell);
  }
}

template <class T, UpdateKernel kKernel>
void update_chunks(const UpdateArgs& args, Range chunks) {
  const UpdateItem* const last = item_of(args, chunks.end - 1);
  for (const UpdateItem* item = item_of(args, chunks.begin); item <= last; ++item) {
    const Update<T> update = typed_update<T>(*item);
    const Index end = lesser(item->cells, (chunks.end - item->first_chunk) * kChunk);
    Index cell = (chunks.begin - lesser(item->first_chunk, chunks.begin)) * kChunk;
    for (; cell + kVectorCells<T> <= end; cell += kVectorCells<T>) {
      const Index ahead = cell + lesser(kAhead<T>, item->cells);
      if (ahead < item->cells) {
        prefetch_item<T>(*item, ahead);
      } else if (item < last) {
        prefetch_item<T>(item[1], ahead - item->cells);
      }
      Rules<VectorOfCells<T>, T>::template apply<kKernel>(update, cell);
    }
    for (; cell < end; ++cell) Rules<OneCell<T>, T>::template apply<kKernel>(update, cell);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
