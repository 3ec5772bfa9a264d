// What a kernel is given, on the CPU and on a GPU. NVRTC reads this too, so it includes nothing.
// Every argument struct starts with the address of its output.
#pragma once

namespace tapelaws {

using Index = long long;

constexpr int kMaxRank = 8;
constexpr int kMaxInputs = 3;

// The `fast` sum: its blocks, and the lanes in a block.
constexpr Index kSumBlock = 4096;
constexpr int kSumLanes = 32;

// How the CUDA kernels divide their work.
constexpr int kWarp = 32;
constexpr int kBlockThreads = 256;
constexpr int kTile = 64;
constexpr int kTileDepth = 16;

// A loop nest in row-major order, with each input's stride in cells. It has at least one axis.
struct Walk {
  Index rank;
  Index extent[kMaxRank];
  Index stride[kMaxInputs][kMaxRank];
};

// out[i] = f(in[0], in[1], in[2], scalar). `out` may be the same memory as an input that is not broadcast.
struct MapArgs {
  void* out;
  const void* in[kMaxInputs];
  double scalar;
  Index cells;
  Walk walk;
};

// Each cell has `length` terms, cut into `blocks`; out[cell * blocks + block] is the sum of one block.
// `strict` has one block. Either `kept` or `summed` ends in the input's contiguous axis.
struct SumArgs {
  void* out;
  const void* in;
  Index cells, length, blocks;
  Walk kept, summed;
};

// out[batch, i, j] takes in a[batch, i, k] * b[batch, k, j] for ascending k. No extent is 0.
struct MatmulArgs {
  void* out;
  const void *a, *b;
  Index batches, rows, columns, depth;
  Index a_row, a_depth, b_depth, b_column;
  Walk batch;
};

// out[row] is the largest cell of the row. It may pass over a NaN.
struct RowMaxArgs {
  void* out;
  const void* in;
  Index rows, columns;
};

// out[row, column] is in[cell * step] where the column is the row's target, and +0.0 elsewhere.
struct AtTargetsArgs {
  void* out;
  const void* in;
  const Index* targets;
  Index rows, columns, step;
};

}  // namespace tapelaws
