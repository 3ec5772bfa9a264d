// The CUDA entry points. Each takes one struct, and exists as NAME_float32 and NAME_float64.
#include "held_rows.cuh"
#include "indexing.cuh"
#include "lists.cuh"
#include "map.cuh"
#include "matmul.cuh"
#include "rows.cuh"
#include "sum.cuh"

// The emulator has its own way to make an entry point.
#ifndef TAPELAWS_ENTRY
#define TAPELAWS_ENTRY(name, Args, threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Args args)
#endif

// A processor's registers must be enough for `blocks` blocks of `threads` threads. 0 leaves that to ptxas.
#define TAPELAWS_FLOAT32_KERNEL(name, Args, threads, blocks, ...) \
  TAPELAWS_ENTRY(name##_float32, Args, threads, blocks) {         \
    using T = float;                                              \
    __VA_ARGS__(args);                                            \
  }
#define TAPELAWS_SIZED_KERNEL(name, Args, threads, blocks, ...)     \
  TAPELAWS_FLOAT32_KERNEL(name, Args, threads, blocks, __VA_ARGS__) \
  TAPELAWS_ENTRY(name##_float64, Args, threads, 1) {                \
    using T = double;                                               \
    __VA_ARGS__(args);                                              \
  }
#define TAPELAWS_KERNEL(name, Args, ...) TAPELAWS_SIZED_KERNEL(name, Args, kBlockThreads, 4, __VA_ARGS__)

using namespace tapelaws;

#define X(name, ...) TAPELAWS_SIZED_KERNEL(map_##name, MapArgs, kBlockThreads, 0, map_elements<T, Map::name>)
TAPELAWS_MAPS(X)
#undef X

#define X(name)                                                                  \
  TAPELAWS_KERNEL(name##_strict, RowArgs, map_rows<T, RowFunction::name, false>) \
  TAPELAWS_KERNEL(name##_fast, RowArgs, map_rows<T, RowFunction::name, true>)
TAPELAWS_ROW_FUNCTIONS(X)
#undef X

#define X(name, blocks)                                                    \
  TAPELAWS_FLOAT32_KERNEL(name##_in_warp, RowArgs, kBlockThreads, blocks,  \
                          map_held_rows<T, RowFunction::name, kWarp>)      \
  TAPELAWS_FLOAT32_KERNEL(name##_in_block, RowArgs, kBlockThreads, blocks, \
                          map_held_rows<T, RowFunction::name, kBlockThreads>)
X(softmax, 3)
X(log_softmax, 2)
#undef X

// `strict` needs more registers, for products that are rounded and not yet added.
#define TAPELAWS_MATMULS(KERNEL, rows, columns, depth, thread_rows, thread_columns, blocks, alone, shared) \
  KERNEL(matmul_strict_##rows##x##columns, MatmulArgs, (rows * columns) / (thread_rows * thread_columns),  \
         blocks - 1, Tile<T, false, rows, columns, depth, thread_rows, thread_columns>::make_all)          \
  KERNEL(matmul_fast_##rows##x##columns, MatmulArgs, (rows * columns) / (thread_rows * thread_columns),    \
         blocks, Tile<T, true, rows, columns, depth, thread_rows, thread_columns>::make_all)
#define X(...) TAPELAWS_MATMULS(TAPELAWS_SIZED_KERNEL, __VA_ARGS__)
TAPELAWS_TILES(X)
#undef X
#define X(...) TAPELAWS_MATMULS(TAPELAWS_FLOAT32_KERNEL, __VA_ARGS__)
TAPELAWS_FLOAT32_TILES(X)
#undef X

#define X(name, Combine)                                            \
  TAPELAWS_KERNEL(name##_short, ReduceArgs, tree_short<T, Combine>) \
  TAPELAWS_KERNEL(name##_along, ReduceArgs, tree_along<T, Combine>) \
  TAPELAWS_SIZED_KERNEL(name##_across, ReduceArgs, (kSumLanes * kTreeColumns), 2, tree_across<T, Combine>)
X(tree, Plus)
X(max, Greatest)
#undef X

#define X(unit, elements)                                                       \
  TAPELAWS_KERNEL(copy_##unit, CopyArgs, copy_elements<T, elements>)            \
  TAPELAWS_KERNEL(gather_##unit, IndexArgs, index_elements<T, elements, false>) \
  TAPELAWS_KERNEL(scatter_add_##unit, IndexArgs, index_elements<T, elements, true>)
X(elements, 1)
X(quads, kQuad)
#undef X

TAPELAWS_KERNEL(cast, CastArgs, cast_elements<T>)
TAPELAWS_KERNEL(fold_along, ReduceArgs, fold_along<T>)
TAPELAWS_KERNEL(fold_across, ReduceArgs, fold_across<T>)
TAPELAWS_KERNEL(copy_turned, CopyArgs, copy_turned<T>)
TAPELAWS_KERNEL(at_targets, AtTargetsArgs, at_targets<T>)
TAPELAWS_KERNEL(list_scale, ListArgs, scale_list<T>)
TAPELAWS_KERNEL(list_sum, ListArgs, sum_list<T, Map::copy>)
TAPELAWS_KERNEL(list_sum_squares, ListArgs, sum_list<T, Map::mul>)
TAPELAWS_KERNEL(list_sum_differences, ListArgs, sum_list<T, Map::sub>)

#define X(name) \
  TAPELAWS_SIZED_KERNEL(update_##name, UpdateArgs, kBlockThreads, 3, update_list<T, UpdateKernel::name>)
TAPELAWS_UPDATES(X)
#undef X
