#include "cuda/device.h"

#include <algorithm>

#include "cuda/tiles.h"
#include "kernels/walk.h"

namespace tapelaws::cuda {
namespace {

constexpr const char* kMapKernels[] = {
#define X(name, ...) "map_" #name,
    TAPELAWS_MAPS(X)
#undef X
};

constexpr const char* kRowKernels[][2] = {
#define X(name) {#name "_strict", #name "_fast"},
    TAPELAWS_ROW_FUNCTIONS(X)
#undef X
};

Launch::Reads reads_of(const MapArgs& args) { return {args.in[0], args.in[1], args.in[2]}; }
Launch::Reads reads_of(const RowArgs& args) { return {args.in[0], args.in[1], args.in[2]}; }
Launch::Reads reads_of(const ReduceArgs& args) { return {args.in}; }
Launch::Reads reads_of(const CastArgs& args) { return {args.in}; }
Launch::Reads reads_of(const CopyArgs& args) { return {args.in}; }
Launch::Reads reads_of(const MatmulArgs& args) { return {args.a, args.b}; }
// A scatter's picks lie in the array of its starts.
Launch::Reads reads_of(const IndexArgs& args) { return {args.in, args.starts ? args.starts : args.picks}; }
Launch::Reads reads_of(const AtTargetsArgs& args) { return {args.in, args.targets}; }
Launch::Reads reads_of(const ListArgs&) { return {}; }
Launch::Reads reads_of(const UpdateArgs&) { return {}; }

Index a_thread_each(Index count) { return pieces(count, kBlockThreads); }
Index a_warp_each(Index count) { return pieces(count, kBlockThreads / kWarp); }

// Whether every quad of the walk is contiguous and aligned in one of its tensors.
bool lies_in_quads(const Walk& walk, int tensor, Index start) {
  const Index* strides = walk.stride[tensor];
  const Index last = walk.rank - 1;
  return start % kQuad == 0 && strides[last] == 1 && walk.extent[last] % kQuad == 0 &&
         std::all_of(strides, strides + last, [](Index stride) { return stride % kQuad == 0; });
}

// With less than this on a side, most threads of `copy_turned` would be idle.
constexpr Index kLeastSideToTurn = 16;

}  // namespace

std::vector<Index> kernel_edges() {
  std::vector<Index> edges{kSumBlock, kSumLanes,    kWarp,  kBlockThreads,
                           kQuad,     kTreeColumns, kChunk, kLeastSideToTurn};
  for (const Tile& tile : tiles_for(Dtype::float32))
    edges.insert(edges.end(), {tile.rows, tile.columns, tile.depth});
  return edges;
}

template <class Args>
void CudaDevice::start(const char* kernel, Dtype dtype, Index blocks, const Args& args, int threads) {
  launch(std::string(kernel) + "_" + name_of(dtype),
         Launch(lesser(blocks, max_blocks_), threads, args, reads_of(args)));
}

void CudaDevice::map(Map map, Dtype dtype, const MapArgs& args) {
  start(kMapKernels[int(map)], dtype, a_thread_each(pieces(args.elements, kQuad)), args);
}

void CudaDevice::cast(Dtype dtype, const CastArgs& args) {
  start("cast", dtype, a_thread_each(args.elements), args);
}

void CudaDevice::reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) {
  const bool across = args.kept.stride[0][args.kept.rank - 1] == 1, is_max = reduction == Reduction::max;
  if (reduction == Reduction::fold && (across || args.length < kWarp)) {
    start("fold_across", dtype, a_thread_each(args.elements), args);
  } else if (reduction == Reduction::fold) {
    start("fold_along", dtype, a_warp_each(args.elements), args);
  } else if (args.length <= kSumLanes && args.summed.rank == 1) {
    start(is_max ? "max_short" : "tree_short", dtype, a_thread_each(args.elements), args);
  } else if (across) {
    start(is_max ? "max_across" : "tree_across", dtype, pieces(args.elements, kTreeColumns) * args.blocks,
          args, kSumLanes * kTreeColumns);
  } else {
    start(is_max ? "max_along" : "tree_along", dtype, a_warp_each(args.elements * args.blocks), args);
  }
}

void CudaDevice::matmul(Profile profile, Dtype dtype, const MatmulArgs& args) {
  const Tile& tile = fastest_tile(dtype, args, processors_);
  start(tile.kernels[int(profile)], dtype, tile.count(args), args, tile.threads);
}

void CudaDevice::map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) {
  const bool is_log = function == RowFunction::log_softmax;
  const bool has_held_kernels =
      (is_log || function == RowFunction::softmax) && profile == Profile::fast && dtype == Dtype::float32;
  if (has_held_kernels && args.columns <= kWarp * kHeldColumns) {
    start(is_log ? "log_softmax_in_warp" : "softmax_in_warp", dtype, a_warp_each(args.rows), args);
  } else if (has_held_kernels && args.columns <= kBlockThreads * kHeldColumns) {
    start(is_log ? "log_softmax_in_block" : "softmax_in_block", dtype, args.rows, args);
  } else {
    start(kRowKernels[int(function)][int(profile)], dtype, a_warp_each(args.rows), args);
  }
}

void CudaDevice::copy(Dtype dtype, const CopyArgs& args) {
  const Walk& walk = args.walk;
  const Index columns = walk.extent[walk.rank - 1], rows = walk.rank > 1 ? walk.extent[walk.rank - 2] : 1;
  if (lies_in_quads(walk, 0, args.in_start) && lies_in_quads(walk, 1, args.out_start)) {
    start("copy_quads", dtype, a_thread_each(args.elements / kQuad), args);
  } else if (lesser(rows, columns) >= kLeastSideToTurn && walk.stride[0][walk.rank - 2] == 1) {
    start("copy_turned", dtype,
          args.elements / (rows * columns) * pieces(rows, kWarp) * pieces(columns, kWarp), args);
  } else {
    start("copy_elements", dtype, a_thread_each(args.elements), args);
  }
}

void CudaDevice::index(const char* by_elements, const char* by_quads, Dtype dtype, const IndexArgs& args) {
  const Index elements = args.outer * args.out_extent * args.inner;
  const bool in_quads = args.inner % kQuad == 0;
  start(in_quads ? by_quads : by_elements, dtype, a_thread_each(in_quads ? elements / kQuad : elements),
        args);
}

void CudaDevice::gather(Dtype dtype, const IndexArgs& args) {
  index("gather_elements", "gather_quads", dtype, args);
}

void CudaDevice::scatter_add(Dtype dtype, const IndexArgs& args) {
  index("scatter_add_elements", "scatter_add_quads", dtype, args);
}

void CudaDevice::at_targets(Dtype dtype, const AtTargetsArgs& args) {
  start("at_targets", dtype, a_thread_each(args.rows * args.columns), args);
}

void CudaDevice::update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index) {
#define X(name) "update_" #name,
  constexpr const char* kNames[] = {TAPELAWS_UPDATES(X)};
#undef X
  start(kNames[int(kernel)], dtype, args.chunks, args);
}

void CudaDevice::on_list(ListKernel kernel, Dtype dtype, const ListArgs& args) {
  constexpr const char* kNames[] = {"list_scale", "list_sum", "list_sum_squares", "list_sum_differences"};
  start(kNames[int(kernel)], dtype, kernel == ListKernel::scale ? args.chunks : a_warp_each(args.chunks),
        args);
}

}  // namespace tapelaws::cuda
