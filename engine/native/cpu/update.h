// Optimizer steps: each cell of each tensor is read once and written once.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vectors.h"
#include "kernels/update.h"

namespace tapelaws::cpu {
namespace {

TAPELAWS_INLINE float exact_sqrt(float x) { return __builtin_sqrtf(x); }
TAPELAWS_INLINE double exact_sqrt(double x) { return __builtin_sqrt(x); }

template <class T>
struct OneCell {
  using Value = T;
  TAPELAWS_INLINE T load(const T* from) { return *from; }
  TAPELAWS_INLINE void store(T* to, T value) { *to = value; }
  TAPELAWS_INLINE T repeat(T value) { return value; }
  TAPELAWS_INLINE T sqrt(T x) { return exact_sqrt(x); }
};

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
TAPELAWS_INLINE void prefetch(const Update<T>& update, Index cell) {
  __builtin_prefetch(update.gradient + cell);
  for (const T* tensor : update.in) {
    if (tensor) __builtin_prefetch(tensor + cell);
  }
}

template <class T, UpdateKernel kKernel>
void update_chunks(const UpdateArgs& args, Range chunks) {
  const UpdateItem* const last = item_of(args, chunks.end - 1);
  for (const UpdateItem* item = item_of(args, chunks.begin); item <= last; ++item) {
    const Update<T> update = typed_update<T>(*item);
    const Index end = lesser(item->cells, (chunks.end - item->first_chunk) * kUpdateChunk);
    Index cell = (chunks.begin - lesser(item->first_chunk, chunks.begin)) * kUpdateChunk;
    for (; cell + kVectorCells<T> <= end; cell += kVectorCells<T>) {
      if (cell + kAhead<T> < end) prefetch(update, cell + kAhead<T>);
      Rules<VectorOfCells<T>, T>::template apply<kKernel>(update, cell);
    }
    for (; cell < end; ++cell) Rules<OneCell<T>, T>::template apply<kKernel>(update, cell);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
