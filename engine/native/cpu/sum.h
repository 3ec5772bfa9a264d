// Reductions. Vectors run across result elements or across the lanes of the tree, so they never reorder a
// fold.
#pragma once

#include <type_traits>

#include "cpu/lanes.h"
#include "cpu/runs.h"
#include "cpu/vectors.h"

namespace tapelaws::cpu {
namespace {

// One fold waits on its own additions, so several elements' folds are interleaved.
constexpr int kInterleavedFolds = 8;
constexpr int kRowsAhead = 6, kTermsAhead = 512;

TAPELAWS_INLINE Range terms_of(const ReduceArgs& args, Index block) {
  return {block * kSumBlock, lesser(args.length, (block + 1) * kSumBlock)};
}

template <class Combine, class T>
TAPELAWS_INLINE void join_run(T* totals, const T* terms, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) totals[i] = Combine::of(totals[i], terms[i]);
}

template <class T, int kElements>
void fold_along(const ReduceArgs& args, const T* in, Index element_stride, T* out) {
  T totals[kElements] = {};
  for_each_run<1>(args.summed, {0, args.length}, [&](Index, Index length, const Index* offset) {
    const T* terms = in + *offset;
    for (Index i = 0; i < length; ++i) {
#pragma GCC unroll 8
      for (int element = 0; element < kElements; ++element)
        totals[element] += terms[element * element_stride + i];
    }
  });
  for (int element = 0; element < kElements; ++element) out[element] = totals[element];
}

template <class Combine, class T>
TAPELAWS_INLINE void join_whole_rounds(T* lanes, const T* terms, Index rounds) {
  constexpr int kVectors = kSumLanes / kVectorElements<T>;
  Vector<T> totals[kVectors];
  for (int v = 0; v < kVectors; ++v) totals[v] = load(lanes + v * kVectorElements<T>);
  for (Index round = 0; round < rounds; ++round, terms += kSumLanes) {
    // A maximum takes so many steps that the processor would not look far enough ahead by itself.
    if constexpr (std::is_same_v<Combine, Greatest>) prefetch(terms + kTermsAhead, kSumLanes);
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      totals[v] = Combine::of(totals[v], load(terms + v * kVectorElements<T>));
  }
  for (int v = 0; v < kVectors; ++v) store(lanes + v * kVectorElements<T>, totals[v]);
}

template <class Combine, class T>
T tree_along(const ReduceArgs& args, const T* in, Index block) {
  T lanes[kSumLanes];
  for (T& lane : lanes) lane = Combine::template start<T>();
  for_each_run<1>(args.summed, terms_of(args, block), [&](Index position, Index length, const Index* offset) {
    const Index head = lesser(length, -position & (kSumLanes - 1));
    const Index rounds = (length - head) / kSumLanes, done = head + rounds * kSumLanes;
    join_run<Combine>(lanes + position % kSumLanes, in + *offset, head);
    join_whole_rounds<Combine>(lanes, in + *offset + head, rounds);
    join_run<Combine>(lanes, in + *offset + done, length - done);
  });
  return halved<Combine>(lanes);
}

// Reduces `width` neighbouring elements at once. A fold is a tree with one lane and one block.
template <class Combine, int kLanes, class T>
void reduce_across(const ReduceArgs& args, const T* in, Index width, Range terms, T* out) {
  T lanes[kLanes][kSumColumns];
  for (auto& lane : lanes) {
    for (Index i = 0; i < width; ++i) lane[i] = Combine::template start<T>();
  }
  const Index stride = inner_stride(args.summed, 0);
  for_each_run<1>(args.summed, terms, [&](Index position, Index length, const Index* offset) {
    for (Index i = 0; i < length; ++i) {
      T* const totals = lanes[unsigned(position + i) % kLanes];
      const T* const row = in + *offset + i * stride;
      if (width < kSumColumns) {
        join_run<Combine>(totals, row, width);
        continue;
      }
      // The processor does not foresee such long strides.
      prefetch(row + kRowsAhead * stride, kSumColumns);
      join_run<Combine>(totals, row, kSumColumns);
    }
  });
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) join_run<Combine>(lanes[lane], lanes[lane + half], width);
  }
  for (Index i = 0; i < width; ++i) out[i * args.blocks] = lanes[0][i];
}

template <class T, class Combine, bool kTree>
void reduce_elements(const ReduceArgs& args, Range elements, Range blocks) {
  const Index stride = inner_stride(args.kept, 0);
  for_each_run<1>(args.kept, elements, [&](Index first, Index count, const Index* offset) {
    const T* in = static_cast<const T*>(args.in) + *offset;
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      T* out = static_cast<T*>(args.out) + first * args.blocks + block;
      Index i = 0;
      if (stride == 1) {
        const Range terms = kTree ? terms_of(args, block) : Range{0, args.length};
        for (; i < count; i += kSumColumns) {
          reduce_across<Combine, kTree ? kSumLanes : 1>(args, in + i, lesser(kSumColumns, count - i), terms,
                                                        out + i * args.blocks);
        }
      } else if (kTree) {
        for (; i < count; ++i) out[i * args.blocks] = tree_along<Combine>(args, in + i * stride, block);
      } else {
        for (; i + kInterleavedFolds <= count; i += kInterleavedFolds) {
          fold_along<T, kInterleavedFolds>(args, in + i * stride, stride, out + i);
        }
        for (; i < count; ++i) fold_along<T, 1>(args, in + i * stride, stride, out + i);
      }
    }
  });
}

}  // namespace
}  // namespace tapelaws::cpu
