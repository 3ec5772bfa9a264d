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
// So many neighbouring elements make one vector load or store.
constexpr int kQuad = 4;
// A tree across memory gives a thread block this many elements, and a thread to each lane of each.
constexpr int kTreeColumns = 16;
// A thread keeps at most this many columns of a row in its registers.
constexpr int kHeldColumns = 32;

// The tiles of a CUDA matmul, each made by one thread block. The last two numbers only choose among them: the
// nanoseconds for one step of k when a tile has a processor to itself, and when it shares one.
// X(rows, columns, depth of a slab, rows of a thread, columns of a thread, blocks a processor, alone, shared)
#define TAPELAWS_TILES(X)            \
  X(64, 64, 16, 4, 4, 3, 39.4, 31.8) \
  X(32, 32, 32, 4, 4, 8, 19.6, 8.9)  \
  X(16, 16, 64, 2, 2, 8, 9.6, 4.7)
// In float64, these would need more registers than a thread has.
#define TAPELAWS_FLOAT32_TILES(X)      \
  X(128, 128, 16, 8, 8, 2, 98.7, 90.8) \
  X(128, 64, 16, 8, 8, 3, 59.1, 51.9)

// A loop nest in row-major order, with each input's stride in elements. It has at least one axis.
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
  Index elements;
  Walk walk;
};

// out[i] = in[i], where `in` has the other float dtype.
struct CastArgs {
  void* out;
  const void* in;
  Index elements;
};

template <class T>
struct OtherFloat {
  using Type = float;
};
template <>
struct OtherFloat<float> {
  using Type = double;
};

// On the host, a map whose inputs all have the elements of its result.
using FlatMap = void (*)(void* out, const void* a, const void* b, const void* c, double scalar,
                         Index elements);

// A maximum is the same in any order, so it takes that of the tree.
enum class Reduction { fold, tree, max };

// Each element has `length` terms, cut into `blocks`; out[element * blocks + block] is the result of one
// block. A fold has one block. Either `kept` or `summed` ends in the input's contiguous axis.
struct ReduceArgs {
  void* out;
  const void* in;
  Index elements, length, blocks;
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

// Row by row, out = f(in[0], in[1], in[2], scalar). kernels/rows.h says which inputs have only one row.
struct RowArgs {
  void* out;
  const void* in[kMaxInputs];
  double scalar;
  Index rows, columns;
};

// The walk's first strides are those of `in`, and its second those of `out`.
struct CopyArgs {
  void* out;
  const void* in;
  Index out_start, in_start, elements;
  Walk walk;
};

// `out` is [outer, out_extent, inner] and `in` is [outer, in_extent, inner]. A gather copies in[picks[j]] to
// out[j]. A scatter-add folds in[picks[n]] into out[j], for n from starts[j] up to starts[j + 1].
struct IndexArgs {
  void* out;
  const void* in;
  const Index *picks, *starts;
  Index outer, out_extent, in_extent, inner;
};

// out[row, column] is in[element * step] where the column is the row's target, and +0.0 elsewhere.
struct AtTargetsArgs {
  void* out;
  const void* in;
  const Index* targets;
  Index rows, columns, step;
};

// A kernel on a list of tensors cuts their elements into chunks, which are numbered on across the list.
constexpr Index kChunk = kSumBlock;

struct ListItem {
  void* out;
  const void* in;
  Index elements, first_chunk;
};

// `scale` multiplies each element by the scalar. The others write out[chunk], the tree of a chunk's terms:
// its elements, their squares, or their differences from themselves.
enum class ListKernel { scale, sum, sum_squares, sum_differences };

struct ListArgs {
  void* no_single_output;
  const ListItem* items;
  Index count, chunks;
  double scalar;
};

// Adam's kernel also does AdamW, RAdam and NAdam. SGD's also ends a step of Adafactor or Muon.
#define TAPELAWS_UPDATES(X) X(sgd) X(rmsprop) X(adagrad) X(adam) X(adadelta) X(adamax) X(lion)

#define X(name) name,
enum class UpdateKernel { TAPELAWS_UPDATES(X) count };
#undef X

// What an update does beside the plainest form of its kernel.
enum UpdateFlag : unsigned {
  kMaximize = 1 << 0,
  kDecayGradient = 1 << 1,
  kDecayValue = 1 << 2,
  kMomentum = 1 << 3,
  kNesterov = 1 << 4,
  kDampenFirst = 1 << 5,
  kExtraBuffer = 1 << 6,
  kEpsInsideRoot = 1 << 7,
  kLookAhead = 1 << 8,
  kUnrectified = 1 << 9,
};

// An update's scalars, which the host works out in float64. `fresh` is what an absent first buffer holds.
template <class T>
struct Scalars {
  T size, decay, eps, inner_eps, fresh;
  T keep_first, take_first, keep_second, take_second;
  T momentum, inner_size, root_scale, average_scale, weight_of_m, weight_of_g;
};

// A parameter's value, and then its buffers.
constexpr int kUpdateTensors = 4;

// One parameter's update. An output may be the same memory as its input, and an absent input is null.
struct UpdateItem {
  void* out[kUpdateTensors];
  const void* in[kUpdateTensors];
  const void* gradient;
  Index elements, first_chunk;
  Index flags;
  Scalars<double> scalars;
};

// Updates a list of parameters at once.
struct UpdateArgs {
  void* no_single_output;
  const UpdateItem* items;
  Index count, chunks;
};

}  // namespace tapelaws
