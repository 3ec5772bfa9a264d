#include "cuda/device.h"

#include "kernels/walk.h"

namespace tapelaws::cuda {
namespace {

constexpr const char* kMapKernels[] = {
#define X(name, inputs, result) "map_" #name,
    TAPELAWS_MAPS(X)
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

void CudaDevice::sum(Profile profile, Dtype dtype, const SumArgs& args) {
  const bool across = args.kept.stride[0][args.kept.rank - 1] == 1;
  if (profile == Profile::fast && across) {
    start("tree_across", dtype, pieces(args.cells, kWarp) * args.blocks, args);
  } else if (profile == Profile::fast) {
    start("tree_along", dtype, a_warp_each(args.cells * args.blocks), args);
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

void CudaDevice::row_max(Dtype dtype, const RowMaxArgs& args) {
  start("row_max", dtype, a_warp_each(args.rows), args);
}

void CudaDevice::at_targets(Dtype dtype, const AtTargetsArgs& args) {
  start("at_targets", dtype, a_thread_each(args.rows * args.columns), args);
}

void CudaDevice::update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index) {
  constexpr const char* kNames[] = {"update_sgd", "update_rmsprop", "update_adagrad", "update_adam"};
  start(kNames[int(kernel)], dtype, args.chunks, args);
}

}  // namespace tapelaws::cuda
