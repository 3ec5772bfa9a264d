// The CPU kernels of one instruction set. Each does a range of its work, so that threads can share it.
#pragma once

#include "kernels/arguments.h"
#include "kernels/maps.h"
#include "kernels/rows.h"
#include "layers.h"

namespace tapelaws::cpu {

struct Range {
  Index begin, end;
};

// A matrix product packs this much of its operands at a time, to stay in cache.
constexpr Index kPanelRows = 96;
constexpr Index kPanelDepth = 256;
constexpr Index kPanelRowBytes = 1024;
constexpr Index kPanelBytes = (kPanelRows * sizeof(double) + kPanelRowBytes) * kPanelDepth;
// With no more rows than this, it packs nothing and reads so many rows of its second operand at a time.
constexpr Index kFewRows = 6;
constexpr Index kStreamedDepth = 8;

constexpr Index kExponentialsAtOnce = 256;

// A chain of maps goes through so many bytes of each array at a time.
constexpr Index kChainBlockBytes = 2048;

// A transpose goes by squares of this side.
constexpr Index kTurnedSide = 32;

// A sum across memory takes this many neighbouring elements at a time.
constexpr Index kSumColumns = 128;

struct TypedKernels {
  void (*map[int(Map::count)])(const MapArgs&, Range elements);
  FlatMap map_flat[int(Map::count)];
  void (*cast)(const CastArgs&, Range elements);
  void (*reduce[3])(const ReduceArgs&, Range elements, Range blocks);
  // The last index of these two is the profile.
  void (*matmul[2])(const MatmulArgs&, Index batch, Range rows, Range columns, void* panels);
  void (*map_rows[int(RowFunction::count)][2])(const RowArgs&, Range rows);
  void (*copy)(const CopyArgs&, Range elements);
  void (*copy_turned)(const CopyArgs&, Range bands);
  void (*gather)(const IndexArgs&, Range rows);
  void (*scatter_add)(const IndexArgs&, Range rows);
  void (*at_targets)(const AtTargetsArgs&, Range rows);
  void (*update[int(UpdateKernel::count)])(const UpdateArgs&, Range chunks);
  void (*layer[int(Layer::count)][2])(const void* args, Range tasks, void* scratch, void* panels);
  Index vector_elements, tile_rows, tile_columns;
};

struct Kernels {
  TypedKernels float32, float64;
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

}  // namespace tapelaws::cpu
