#include "cuda/device.h"

#include "kernels/walk.h"

namespace tapelaws::cuda {
namespace {

constexpr const char* kMapKernels[] = {
#define X(name, inputs, result) "map_" #name,
    TAPELAWS_MAPS(X)
#undef X
};

constexpr const char* kRowKernels[][2] = {
#define X(name) {#name "_strict", #name "_fast"},
    TAPELAWS_ROW_FUNCTIONS(X)
#undef X
};

Index a_thread_each(Index count) { return pieces(count, kBlockThreads); }
Index a_warp_each(Index count) { return pieces(count, kBlockThreads / kWarp); }

}  // namespace

template <class Args>
void CudaDevice::start(const char* kernel, Dtype dtype, Index blocks, const Args& args) {
  launch(std::string(kernel) + "_" + name_of(dtype), lesser(blocks, max_blocks_), &args, sizeof args);
}

void CudaDevice::map(Map map, Dtype dtype, const MapArgs& args) {
  start(kMapKernels[int(map)], dtype, a_thread_each(args.cells), args);
}

void CudaDevice::reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) {
  const bool across = args.kept.stride[0][args.kept.rank - 1] == 1, is_max = reduction == Reduction::max;
  if (reduction != Reduction::fold && across) {
    start(is_max ? "max_across" : "tree_across", dtype, pieces(args.cells, kWarp) * args.blocks, args);
  } else if (reduction != Reduction::fold) {
    start(is_max ? "max_along" : "tree_along", dtype, a_warp_each(args.cells * args.blocks), args);
  } else if (across || args.length < kWarp) {
    start("fold_across", dtype, a_thread_each(args.cells), args);
  } else {
    start("fold_along", dtype, a_warp_each(args.cells), args);
  }
}

void CudaDevice::matmul(Profile profile, Dtype dtype, const MatmulArgs& args) {
  const Index tiles = args.batches * pieces(args.rows, kTile) * pieces(args.columns, kTile);
  start(profile == Profile::fast ? "matmul_fast" : "matmul_strict", dtype, tiles, args);
}

void CudaDevice::map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) {
  start(kRowKernels[int(function)][int(profile)], dtype, a_warp_each(args.rows), args);
}

void CudaDevice::copy(Dtype dtype, const CopyArgs& args) {
  start("copy", dtype, a_thread_each(args.cells), args);
}

void CudaDevice::gather(Dtype dtype, const IndexArgs& args) {
  start("gather", dtype, a_thread_each(args.outer * args.out_extent * args.inner), args);
}

void CudaDevice::scatter_add(Dtype dtype, const IndexArgs& args) {
  start("scatter_add", dtype, a_thread_each(args.outer * args.out_extent * args.inner), args);
}

void CudaDevice::at_targets(Dtype dtype, const AtTargetsArgs& args) {
  start("at_targets", dtype, a_thread_each(args.rows * args.columns), args);
}

void CudaDevice::update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index) {
  constexpr const char* kNames[] = {"update_sgd", "update_rmsprop", "update_adagrad", "update_adam"};
  start(kNames[int(kernel)], dtype, args.chunks, args);
}

}  // namespace tapelaws::cuda
