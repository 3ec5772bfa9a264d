// Element-by-element kernels.
#pragma once

#include <type_traits>

#include "cpu/exponentials.h"
#include "cpu/logarithms.h"
#include "cpu/runs.h"

namespace tapelaws::cpu {
namespace {

// Bit i of kMoving says whether input i moves along the run, or is one element repeated.
template <class T, Map kMap, unsigned kMoving>
TAPELAWS_INLINE void map_run(T* out, const T* a, const T* b, const T* c, T k, Index length) {
  using Function = Element<kMap>;
  const auto repeated = [](int input, const T* element) {
    return input < Function::kInputs ? *element : T();
  };
  [[maybe_unused]] const T a0 = repeated(0, a), b0 = repeated(1, b), c0 = repeated(2, c);
  if constexpr (kMap == Map::log && kMoving && std::is_same_v<T, float>) {
    logarithms(out, a, length);
  } else if constexpr (Function::kExponential) {
    for (Index done = 0; done < length; done += kExponentialsAtOnce) {
      const Index count = lesser(kExponentialsAtOnce, length - done);
      // Memory would be idle during the exponentials.
      prefetch(out + done, count);
      if (kMoving & 1) prefetch(a + done + count, count);
      if (kMoving & 2) prefetch(b + done, count);
      T e[kExponentialsAtOnce];
      exponentials(e, count, [=](Index i) { return Function::exponent(kMoving & 1 ? a[done + i] : a0); });
#pragma omp simd
      for (Index i = 0; i < count; ++i) {
        out[done + i] = Function::given(e[i], kMoving & 1 ? a[done + i] : a0, kMoving & 2 ? b[done + i] : b0,
                                        kMoving & 4 ? c[done + i] : c0);
      }
    }
  } else {
#pragma omp simd
    for (Index i = 0; i < length; ++i) {
      out[i] = Function::of(kMoving & 1 ? a[i] : a0, kMoving & 2 ? b[i] : b0, kMoving & 4 ? c[i] : c0, k);
    }
  }
}

template <class T, Map kMap, unsigned kMoving>
void map_runs(const MapArgs& args, Range elements) {
  constexpr int kInputs = Element<kMap>::kInputs;
  const T scalar = T(args.scalar);
  for_each_run<kInputs>(args.walk, elements, [&](Index position, Index length, const Index* offsets) {
    const auto input = [&](int i) {
      return i < kInputs ? static_cast<const T*>(args.in[i]) + offsets[i] : nullptr;
    };
    map_run<T, kMap, kMoving>(static_cast<T*>(args.out) + position, input(0), input(1), input(2), scalar,
                              length);
  });
}

// Picks the loop that fits the inputs' strides, one input at a time. Every inner stride is 0 or 1.
template <class T, Map kMap, int kInput = 0, unsigned kMoving = 0>
void map_elements(const MapArgs& args, Range elements) {
  if constexpr (kInput == Element<kMap>::kInputs) {
    map_runs<T, kMap, kMoving>(args, elements);
  } else if (inner_stride(args.walk, kInput)) {
    map_elements<T, kMap, kInput + 1, kMoving | 1 << kInput>(args, elements);
  } else {
    map_elements<T, kMap, kInput + 1, kMoving>(args, elements);
  }
}

template <class T, Map kMap>
void map_flat(void* out, const void* a, const void* b, const void* c, double scalar, Index elements) {
  map_run<T, kMap, (1u << Element<kMap>::kInputs) - 1>(static_cast<T*>(out), static_cast<const T*>(a),
                                                       static_cast<const T*>(b), static_cast<const T*>(c),
                                                       T(scalar), elements);
}

template <class T>
void cast_elements(const CastArgs& args, Range elements) {
  const auto* in = static_cast<const typename OtherFloat<T>::Type*>(args.in);
  for (Index i = elements.begin; i < elements.end; ++i) static_cast<T*>(args.out)[i] = T(in[i]);
}

}  // namespace
}  // namespace tapelaws::cpu
