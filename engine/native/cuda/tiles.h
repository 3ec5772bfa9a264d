// The tiles of the CUDA matmul, and the choice among them.
#pragma once

#include <vector>

#include "../device.h"

namespace tapelaws::cuda {

// A row of TAPELAWS_TILES.
struct Tile {
  const char* kernels[2];  // By profile.
  int rows, columns, depth, threads;
  double time_alone, time_shared;

  Index count(const MatmulArgs& args) const;
};

const std::vector<Tile>& tiles_for(Dtype dtype);
const Tile& fastest_tile(Dtype dtype, const MatmulArgs& args, Index processors);

}  // namespace tapelaws::cuda
