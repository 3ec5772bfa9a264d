#include "cuda/tiles.h"

#include <algorithm>

#include "kernels/walk.h"

namespace tapelaws::cuda {

Index Tile::count(const MatmulArgs& args) const {
  return args.batches * pieces(args.rows, rows) * pieces(args.columns, columns);
}

const std::vector<Tile>& tiles_for(Dtype dtype) {
#define X(rows, columns, depth, thread_rows, thread_columns, blocks, alone, shared) \
  {{"matmul_strict_" #rows "x" #columns, "matmul_fast_" #rows "x" #columns},        \
   rows,                                                                            \
   columns,                                                                         \
   depth,                                                                           \
   rows * columns / (thread_rows * thread_columns),                                 \
   alone,                                                                           \
   shared},
  static const std::vector<Tile> narrow{TAPELAWS_FLOAT32_TILES(X) TAPELAWS_TILES(X)}, wide{TAPELAWS_TILES(X)};
#undef X
  return dtype == Dtype::float32 ? narrow : wide;
}

// k is never split, so a small result can fill the processors only with small tiles.
const Tile& fastest_tile(Dtype dtype, const MatmulArgs& args, Index processors) {
  const auto busiest_processor = [&](const Tile& tile) {
    return std::max(tile.time_alone, pieces(tile.count(args), processors) * tile.time_shared);
  };
  const std::vector<Tile>& tiles = tiles_for(dtype);
  return *std::min_element(tiles.begin(), tiles.end(), [&](const Tile& a, const Tile& b) {
    return busiest_processor(a) < busiest_processor(b);
  });
}

}  // namespace tapelaws::cuda
