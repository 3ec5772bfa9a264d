// Products of plain matrices, for the kernels of whole layers.
#pragma once

#include "cpu/matmul.h"

namespace tapelaws::cpu {
namespace {

// What one thread has to itself.
template <class T>
struct Workspace {
  T* scratch;
  void* panels;
};

template <class T>
struct Matrix {
  const T* elements;
  Index row, column;  // Strides, of which one is 1.

  Matrix transposed() const { return {elements, column, row}; }
};

template <class T>
Matrix<T> by_rows(const T* elements, Index row) {
  return {elements, row, 1};
}

// `out` has rows of `out_row` elements. If it `resumes`, each fold goes on from what is there.
template <bool kFused, class T>
void multiply(T* out, Index out_row, Matrix<T> a, Matrix<T> b, Index rows, Index depth, Index columns,
              void* panels, bool resumes = false) {
  const MatmulArgs args{out,   a.elements, b.elements, 1,     rows,     out_row,
                        depth, a.row,      a.column,   b.row, b.column, {}};
  Product<T, kFused>{args, out, a.elements, b.elements, resumes}.by_panels({0, rows}, {0, columns},
                                                                           static_cast<T*>(panels));
}

template <class T>
TAPELAWS_INLINE void fill(T* out, Index count, T value) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] = value;
}

template <class T>
TAPELAWS_INLINE void add_to(T* out, const T* terms, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] += terms[i];
}

}  // namespace
}  // namespace tapelaws::cpu
