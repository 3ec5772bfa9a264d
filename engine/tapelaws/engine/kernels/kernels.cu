// The CUDA entry points. Each takes one struct, and exists as NAME_float32 and NAME_float64.
#include "logits.cuh"
#include "map.cuh"
#include "matmul.cuh"
#include "sum.cuh"
#include "update.cuh"

// The emulator has its own way to make an entry point.
#ifndef TAPELAWS_ENTRY
#define TAPELAWS_ENTRY(name, Args) \
  extern "C" __global__ void __launch_bounds__(kBlockThreads) name(const Args args)
#endif

#define TAPELAWS_KERNEL(name, Args, ...) \
  TAPELAWS_ENTRY(name##_float32, Args) { \
    using T = float;                     \
    __VA_ARGS__(args);                   \
  }                                      \
  TAPELAWS_ENTRY(name##_float64, Args) { \
    using T = double;                    \
    __VA_ARGS__(args);                   \
  }

using namespace tapelaws;

#define X(name, inputs, result) TAPELAWS_KERNEL(map_##name, MapArgs, map_cells<T, Map::name>)
TAPELAWS_MAPS(X)
#undef X

TAPELAWS_KERNEL(fold_along, SumArgs, fold_along<T>)
TAPELAWS_KERNEL(fold_across, SumArgs, fold_across<T>)
TAPELAWS_KERNEL(tree_along, SumArgs, tree_along<T>)
TAPELAWS_KERNEL(tree_across, SumArgs, tree_across<T>)
TAPELAWS_KERNEL(matmul_strict, MatmulArgs, matmul_tiles<T, false>)
TAPELAWS_KERNEL(matmul_fast, MatmulArgs, matmul_tiles<T, true>)
TAPELAWS_KERNEL(row_max, RowMaxArgs, row_max<T>)
TAPELAWS_KERNEL(at_targets, AtTargetsArgs, at_targets<T>)
TAPELAWS_KERNEL(update_sgd, UpdateArgs, update_chunks<T, UpdateKernel::sgd>)
TAPELAWS_KERNEL(update_rmsprop, UpdateArgs, update_chunks<T, UpdateKernel::rmsprop>)
TAPELAWS_KERNEL(update_adagrad, UpdateArgs, update_chunks<T, UpdateKernel::adagrad>)
TAPELAWS_KERNEL(update_adam, UpdateArgs, update_chunks<T, UpdateKernel::adam>)
