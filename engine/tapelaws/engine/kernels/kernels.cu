// The CUDA entry points. Each takes one struct, and exists as NAME_float32 and NAME_float64.
#include "indexing.cuh"
#include "map.cuh"
#include "matmul.cuh"
#include "rows.cuh"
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

#define X(name)                                                                  \
  TAPELAWS_KERNEL(name##_strict, RowArgs, map_rows<T, RowFunction::name, false>) \
  TAPELAWS_KERNEL(name##_fast, RowArgs, map_rows<T, RowFunction::name, true>)
TAPELAWS_ROW_FUNCTIONS(X)
#undef X

TAPELAWS_KERNEL(fold_along, ReduceArgs, fold_along<T>)
TAPELAWS_KERNEL(fold_across, ReduceArgs, fold_across<T>)
TAPELAWS_KERNEL(tree_along, ReduceArgs, tree_along<T, Plus>)
TAPELAWS_KERNEL(tree_across, ReduceArgs, tree_across<T, Plus>)
TAPELAWS_KERNEL(max_along, ReduceArgs, tree_along<T, Greatest>)
TAPELAWS_KERNEL(max_across, ReduceArgs, tree_across<T, Greatest>)
TAPELAWS_KERNEL(matmul_strict, MatmulArgs, matmul_tiles<T, false>)
TAPELAWS_KERNEL(matmul_fast, MatmulArgs, matmul_tiles<T, true>)
TAPELAWS_KERNEL(copy, CopyArgs, copy_cells<T>)
TAPELAWS_KERNEL(gather, IndexArgs, index_cells<T, false>)
TAPELAWS_KERNEL(scatter_add, IndexArgs, index_cells<T, true>)
TAPELAWS_KERNEL(at_targets, AtTargetsArgs, at_targets<T>)
TAPELAWS_KERNEL(update_sgd, UpdateArgs, update_chunks<T, UpdateKernel::sgd>)
TAPELAWS_KERNEL(update_rmsprop, UpdateArgs, update_chunks<T, UpdateKernel::rmsprop>)
TAPELAWS_KERNEL(update_adagrad, UpdateArgs, update_chunks<T, UpdateKernel::adagrad>)
TAPELAWS_KERNEL(update_adam, UpdateArgs, update_chunks<T, UpdateKernel::adam>)
