// The row kernels that cross-entropy needs beside maps and sums.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vectors.h"

namespace tapelaws::cpu {
namespace {

template <class T>
void row_max(const RowMaxArgs& args, Range rows) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    const T* in = static_cast<const T*>(args.in) + row * args.columns;
    Vector<T> lanes = splat(in[0]);
    Index column = 0;
    for (; column + kVectorCells<T> <= args.columns; column += kVectorCells<T>) {
      const Vector<T> next = load(in + column);
      lanes = next > lanes ? next : lanes;
    }
    T most = in[0];
    for (int lane = 0; lane < kVectorCells<T>; ++lane) most = lanes[lane] > most ? lanes[lane] : most;
    for (; column < args.columns; ++column) most = in[column] > most ? in[column] : most;
    static_cast<T*>(args.out)[row] = most;
  }
}

template <class T>
void at_targets(const AtTargetsArgs& args, Range rows) {
  T* out = static_cast<T*>(args.out);
  __builtin_memset(out + rows.begin * args.columns, 0, (rows.end - rows.begin) * args.columns * sizeof(T));
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index cell = row * args.columns + args.targets[row];
    out[cell] = static_cast<const T*>(args.in)[cell * args.step];
  }
}

}  // namespace
}  // namespace tapelaws::cpu
