// Optimizer steps: each element of each tensor is read once and written once.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vectors.h"
#include "kernels/update.h"

namespace tapelaws::cpu {
namespace {

template <class T>
struct VectorOfElements {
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
TAPELAWS_INLINE void prefetch_item(const UpdateItem& item, Index element) {
  if (element >= item.elements) return;
  __builtin_prefetch(static_cast<const T*>(item.gradient) + element);
  for (const void* tensor : item.in) {
    if (tensor) __builtin_prefetch(static_cast<const T*>(tensor) + element);
  }
}

template <class T, UpdateKernel kKernel>
void update_chunks(const UpdateArgs& args, Range chunks) {
  const UpdateItem* const last = item_of(args, chunks.end - 1);
  for (const UpdateItem* item = item_of(args, chunks.begin); item <= last; ++item) {
    const Update<T> update = typed_update<T>(*item);
    const Index end = lesser(item->elements, (chunks.end - item->first_chunk) * kChunk);
    Index element = (chunks.begin - lesser(item->first_chunk, chunks.begin)) * kChunk;
    for (; element + kVectorElements<T> <= end; element += kVectorElements<T>) {
      const Index ahead = element + lesser(kAhead<T>, item->elements);
      if (ahead < item->elements) {
        prefetch_item<T>(*item, ahead);
      } else if (item < last) {
        prefetch_item<T>(item[1], ahead - item->elements);
      }
      Updates<VectorOfElements<T>, T>::template apply<kKernel>(update, element);
    }
    for (; element < end; ++element) Updates<OneElement<T>, T>::template apply<kKernel>(update, element);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
