// Compiled once for each instruction set. So nothing here may have external linkage but the table, and no
// template of the standard library may be used: the linker would pick one copy for all instruction sets.
#include "cpu/kernels.h"

#include "cpu/logits.h"
#include "cpu/map.h"
#include "cpu/matmul.h"
#include "cpu/sum.h"
#include "cpu/update.h"

namespace tapelaws::cpu {
namespace {

template <class T>
constexpr TypedKernels typed_kernels() {
#define X(name, inputs, result) map_cells<T, Map::name>,
  return {{TAPELAWS_MAPS(X)},
          {sum_cells<T, false>, sum_cells<T, true>},
          {matmul_region<T, false>, matmul_region<T, true>},
          row_max<T>,
          at_targets<T>,
          {update_chunks<T, UpdateKernel::sgd>, update_chunks<T, UpdateKernel::rmsprop>,
           update_chunks<T, UpdateKernel::adagrad>, update_chunks<T, UpdateKernel::adam>},
          kVectorCells<T>,
          kTileRows,
          kTileColumns<T>};
#undef X
}

}  // namespace

const Kernels TAPELAWS_KERNELS = {typed_kernels<float>(), typed_kernels<double>()};

}  // namespace tapelaws::cpu
