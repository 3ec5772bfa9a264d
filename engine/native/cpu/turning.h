// Transposes in registers.
#pragma once

#include "cpu/vectors.h"
#include "kernels/arguments.h"

namespace tapelaws::cpu {
namespace {

// Shuffles are cheap only within a lane of 16 bytes, which has this many elements.
template <class T>
constexpr int kLaneElements = 16 / sizeof(T);

// `load_lanes` fills lane i from `from + i * step`. Within each lane, `zip` alternates the elements of the
// low or the high halves of a and b.
#if TAPELAWS_VECTOR_BYTES == 64
TAPELAWS_INLINE __m512 load_lanes(const float* from, Index step) {
  const __m256 low = _mm256_loadu2_m128(from + step, from);
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), _mm256_loadu2_m128(from + 3 * step, from + 2 * step),
                            1);
}
TAPELAWS_INLINE __m512d load_lanes(const double* from, Index step) {
  return _mm512_castps_pd(load_lanes(reinterpret_cast<const float*>(from), 2 * step));
}
TAPELAWS_INLINE __m512 zip(bool high, __m512 a, __m512 b) {
  return high ? _mm512_maskz_unpackhi_ps(0xffff, a, b) : _mm512_maskz_unpacklo_ps(0xffff, a, b);
}
TAPELAWS_INLINE __m512d zip(bool high, __m512d a, __m512d b) {
  return high ? _mm512_maskz_unpackhi_pd(0xff, a, b) : _mm512_maskz_unpacklo_pd(0xff, a, b);
}
#elif TAPELAWS_VECTOR_BYTES == 32
TAPELAWS_INLINE __m256 load_lanes(const float* from, Index step) {
  return _mm256_loadu2_m128(from + step, from);
}
TAPELAWS_INLINE __m256d load_lanes(const double* from, Index step) {
  return _mm256_loadu2_m128d(from + step, from);
}
TAPELAWS_INLINE __m256 zip(bool high, __m256 a, __m256 b) {
  return high ? _mm256_unpackhi_ps(a, b) : _mm256_unpacklo_ps(a, b);
}
TAPELAWS_INLINE __m256d zip(bool high, __m256d a, __m256d b) {
  return high ? _mm256_unpackhi_pd(a, b) : _mm256_unpacklo_pd(a, b);
}
#else
template <class T>
TAPELAWS_INLINE Vector<T> load_lanes(const T* from, Index) {
  return load(from);
}
TAPELAWS_INLINE Vector<float> zip(bool high, Vector<float> a, Vector<float> b) {
  return high ? Vector<float>{a[2], b[2], a[3], b[3]} : Vector<float>{a[0], b[0], a[1], b[1]};
}
TAPELAWS_INLINE Vector<double> zip(bool high, Vector<double> a, Vector<double> b) {
  return Vector<double>{a[high], b[high]};
}
#endif

// As many rows as a vector has elements, and as many columns as a lane has, with a vector for each column.
template <class T>
struct Turned {
  Vector<T> columns[kLaneElements<T>];
};

template <class T>
TAPELAWS_INLINE Turned<T> load_turned(const T* corner, Index row_stride) {
  const auto rows = [&](int first) {
    return load_lanes(corner + first * row_stride, kLaneElements<T> * row_stride);
  };
  if constexpr (kLaneElements<T> == 2) {
    const Vector<T> a = rows(0), b = rows(1);
    return {{zip(false, a, b), zip(true, a, b)}};
  } else {
    const Vector<T> a = rows(0), b = rows(1), c = rows(2), d = rows(3);
    const Vector<T> ac = zip(false, a, c), bd = zip(false, b, d);
    const Vector<T> later_ac = zip(true, a, c), later_bd = zip(true, b, d);
    return {{zip(false, ac, bd), zip(true, ac, bd), zip(false, later_ac, later_bd),
             zip(true, later_ac, later_bd)}};
  }
}

// out[j * out_stride + i] = in[i * in_stride + j]
template <class T>
TAPELAWS_INLINE void copy_turned(T* out, Index out_stride, const T* in, Index in_stride, Index rows,
                                 Index columns) {
  const Index whole_rows = rows - rows % kVectorElements<T>,
              whole_columns = columns - columns % kLaneElements<T>;
  for (Index i = 0; i < whole_rows; i += kVectorElements<T>) {
    for (Index j = 0; j < whole_columns; j += kLaneElements<T>) {
      const Turned<T> turned = load_turned(in + i * in_stride + j, in_stride);
      for (int n = 0; n < kLaneElements<T>; ++n) store(out + (j + n) * out_stride + i, turned.columns[n]);
    }
  }
  for (Index i = whole_columns < columns ? 0 : whole_rows; i < rows; ++i) {
    for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      out[j * out_stride + i] = in[i * in_stride + j];
  }
}

}  // namespace
}  // namespace tapelaws::cpu
