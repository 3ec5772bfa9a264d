// Many exponentials at once. One takes a long chain of steps, so several vectors of them go in step.
#pragma once

#include "cpu/vectors.h"
#include "kernels/arguments.h"
#include "kernels/elementary.h"

namespace tapelaws::cpu {
namespace {

constexpr int kBundleVectors = 4;
constexpr int kBundleElements = kBundleVectors * kVectorElements<double>;

struct Bundle {
  Vector<double> parts[kBundleVectors];
};

TAPELAWS_INLINE Vector<double> part(const Bundle& bundle, int v) { return bundle.parts[v]; }
TAPELAWS_INLINE Vector<double> part(double same, int) { return splat(same); }

template <class Make>
TAPELAWS_INLINE Bundle bundle_of(Make make) {
  return {{make(0), make(1), make(2), make(3)}};
}

TAPELAWS_INLINE Bundle operator-(const Bundle& a, double b) {
  return bundle_of([&](int v) { return a.parts[v] - b; });
}

TAPELAWS_INLINE Bundle operator*(const Bundle& a, const Bundle& b) {
  return bundle_of([&](int v) { return a.parts[v] * b.parts[v]; });
}

template <class B, class C>
TAPELAWS_INLINE Bundle multiply_add(const Bundle& a, const B& b, const C& c) {
#ifdef __FP_FAST_FMA
  return bundle_of([&](int v) { return fused(a.parts[v], part(b, v), part(c, v)); });
#else
  return bundle_of([&](int v) { return a.parts[v] * part(b, v) + part(c, v); });
#endif
}

TAPELAWS_INLINE Bundle power_of_two(const Bundle& shifted) {
  return bundle_of([&](int v) { return Vector<double>(Vector<Word>(shifted.parts[v]) << 52); });
}

// A masked row has long stretches whose exponentials are 0.
TAPELAWS_INLINE bool all_vanish(const float* elements) {
  if (!(elements[0] <= kLeastExponent)) return false;
  int vanishing = 0;
#pragma omp simd reduction(+ : vanishing)
  for (int i = 0; i < kBundleElements; ++i) vanishing += elements[i] <= kLeastExponent;
  return vanishing == kBundleElements;
}

TAPELAWS_INLINE Vector<float> clamped(Vector<float> x) {
  const Vector<float> least = splat(kLeastExponent), greatest = splat(kGreatestExponent);
  x = greatest < x ? greatest : x;
  return least > x ? least : x;
}

__attribute__((noinline, flatten)) void exponentiate(float* elements, Index count) {
  const Index whole = count - count % kBundleElements;
  for (Index i = 0; i < whole; i += kVectorElements<float>) store(elements + i, clamped(load(elements + i)));
  for (float* bundle = elements; bundle < elements + whole; bundle += kBundleElements) {
    if (all_vanish(bundle)) {
      for (int i = 0; i < kBundleElements; i += kVectorElements<float>) store(bundle + i, Vector<float>{});
      continue;
    }
    const Bundle results = short_exponential(
        bundle_of([&](int v) { return load_widened(bundle + v * kVectorElements<double>); }));
    for (int v = 0; v < kBundleVectors; ++v)
      store_narrowed(bundle + v * kVectorElements<double>, results.parts[v]);
  }
#pragma omp simd
  for (Index i = whole; i < count; ++i) elements[i] = exponential(elements[i]);
}

// out[i] = exponential(exponent(i))
template <class Exponent>
TAPELAWS_INLINE void exponentials(float* out, Index count, Exponent exponent) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] = exponent(i);
  exponentiate(out, count);
}

template <class Exponent>
TAPELAWS_INLINE void exponentials(double* out, Index count, Exponent exponent) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] = exponential(exponent(i));
}

}  // namespace
}  // namespace tapelaws::cpu
