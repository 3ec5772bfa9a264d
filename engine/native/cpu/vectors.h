// Vectors as wide as the instruction set that this file is compiled for.
#pragma once

#if TAPELAWS_VECTOR_BYTES > 16
#include <immintrin.h>
#endif

#include "kernels/inline.h"

namespace tapelaws::cpu {
namespace {

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(TAPELAWS_VECTOR_BYTES)));
};

template <class T>
using Vector = typename VectorOf<T>::type;

template <class T>
constexpr int kVectorElements = TAPELAWS_VECTOR_BYTES / sizeof(T);

template <class T>
constexpr int kLineElements = 64 / sizeof(T);

template <class T>
TAPELAWS_INLINE Vector<T> load(const T* from) {
  Vector<T> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T>
TAPELAWS_INLINE void prefetch(const T* elements, long long count) {
  for (long long i = 0; i < count; i += kLineElements<T>) __builtin_prefetch(elements + i);
}

template <class T>
TAPELAWS_INLINE void store(T* to, Vector<T> vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// Subtracting zero keeps -0.0, which adding zero would not.
template <class T>
TAPELAWS_INLINE Vector<T> splat(T x) {
  return x - Vector<T>{};
}

typedef float HalfVector __attribute__((vector_size(TAPELAWS_VECTOR_BYTES / 2)));

TAPELAWS_INLINE Vector<double> load_widened(const float* from) {
#if TAPELAWS_VECTOR_BYTES == 64  // GCC would convert these two in halves.
  return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(from));
#elif TAPELAWS_VECTOR_BYTES == 32
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return Vector<double>{from[0], from[1]};
#endif
}

TAPELAWS_INLINE void store_narrowed(float* to, Vector<double> vector) {
  const HalfVector narrow = __builtin_convertvector(vector, HalfVector);
  __builtin_memcpy(to, &narrow, sizeof narrow);
}

#if TAPELAWS_VECTOR_BYTES == 64
TAPELAWS_INLINE __m512 fused(__m512 a, __m512 b, __m512 c) { return _mm512_fmadd_ps(a, b, c); }
TAPELAWS_INLINE __m512d fused(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }
TAPELAWS_INLINE __m512 square_root(__m512 x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
TAPELAWS_INLINE __m512d square_root(__m512d x) { return _mm512_maskz_sqrt_pd(0xff, x); }
#elif TAPELAWS_VECTOR_BYTES == 32
TAPELAWS_INLINE __m256 fused(__m256 a, __m256 b, __m256 c) { return _mm256_fmadd_ps(a, b, c); }
TAPELAWS_INLINE __m256d fused(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }
TAPELAWS_INLINE __m256 square_root(__m256 x) { return _mm256_sqrt_ps(x); }
TAPELAWS_INLINE __m256d square_root(__m256d x) { return _mm256_sqrt_pd(x); }
#else
TAPELAWS_INLINE Vector<float> square_root(Vector<float> x) {
  for (int i = 0; i < kVectorElements<float>; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}
TAPELAWS_INLINE Vector<double> square_root(Vector<double> x) {
  for (int i = 0; i < kVectorElements<double>; ++i) x[i] = __builtin_sqrt(x[i]);
  return x;
}
TAPELAWS_INLINE Vector<float> fused(Vector<float> a, Vector<float> b, Vector<float> c) {
  for (int i = 0; i < kVectorElements<float>; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}
TAPELAWS_INLINE Vector<double> fused(Vector<double> a, Vector<double> b, Vector<double> c) {
  for (int i = 0; i < kVectorElements<double>; ++i) c[i] = __builtin_fma(a[i], b[i], c[i]);
  return c;
}
#endif

}  // namespace
}  // namespace tapelaws::cpu
