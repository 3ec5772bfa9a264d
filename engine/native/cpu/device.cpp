#include "cpu/device.h"

#include <algorithm>

#include "array.h"
#include "cpu/blocks.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "host_memory.h"
#include "kernels/walk.h"
#include "refusal.h"

namespace tapelaws::cpu {
namespace {

struct InstructionSet {
  const char* name;
  const Kernels& kernels;
  bool available;
};

std::vector<InstructionSet> compiled_sets() {
  std::vector<InstructionSet> sets{{"portable", portable_kernels, true}};
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  sets.push_back({"avx2", avx2_kernels, avx2});
  sets.push_back({"avx512", avx512_kernels, avx2 && avx512});
#endif
  return sets;
}

// A single column has the layout of a single row, and vectors run along rows.
MatmulArgs oriented(MatmulArgs args) {
  if (args.columns == 1) {
    std::swap(args.a, args.b);
    std::swap(args.rows, args.columns);
    std::swap(args.a_row, args.b_column);
    std::swap(args.a_depth, args.b_depth);
    std::swap(args.batch.stride[0], args.batch.stride[1]);
  }
  return args;
}

// Threads only ever share out whole result elements, or whole blocks of a tree, so they change no bit.
class CpuDevice final : public Device {
 public:
  CpuDevice(const Kernels& kernels, int threads, Index grain)
      : Device("cpu", true), kernels_(kernels), threads_(threads), grain_(grain) {
    flat_maps[int(Dtype::float32)] = kernels.float32.map_flat;
    flat_maps[int(Dtype::float64)] = kernels.float64.map_flat;
    most_flat_elements = grain;
  }

  void map(Map map, Dtype dtype, const MapArgs& args) override {
    const auto kernel = typed(dtype).map[int(map)];
    share(args.elements, args.elements, [&](Range elements, int) { kernel(args, elements); });
  }

  void cast(Dtype dtype, const CastArgs& args) override {
    share(args.elements, args.elements, [&](Range elements, int) { typed(dtype).cast(args, elements); });
  }

  void reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) override {
    const auto kernel = typed(dtype).reduce[int(reduction)];
    const Index work = args.elements * args.length;
    if (args.blocks >= std::min<Index>(args.elements, 4 * threads_)) {
      share(args.blocks, work, [&](Range blocks, int) { kernel(args, {0, args.elements}, blocks); });
    } else {
      share(args.elements, work, [&](Range elements, int) { kernel(args, elements, {0, args.blocks}); });
    }
  }

  void matmul(Profile profile, Dtype dtype, const MatmulArgs& given) override {
    const MatmulArgs args = oriented(given);
    const auto kernel = typed(dtype).matmul[int(profile)];
    const double work = double(args.batches * std::max(args.rows, kFewRows) * args.columns) * args.depth /
                        kMultiplyAddsPerElement;
    const Index longest = std::max(args.rows, args.columns);
    const bool by_batch = args.batches >= std::min<Index>(longest, 4 * threads_);
    const Index count = by_batch ? args.batches : longest;
    make_panels(parts(count, work));
    share(count, work, [&](Range mine, int part) {
      Range batches{0, args.batches}, rows{0, args.rows}, columns{0, args.columns};
      (by_batch ? batches : args.rows == longest ? rows : columns) = mine;
      for (Index batch = batches.begin; batch < batches.end; ++batch) {
        kernel(args, batch, rows, columns, panels_[part]);
      }
    });
  }

  void map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) override {
    const auto kernel = typed(dtype).map_rows[int(function)][int(profile)];
    share(args.rows, args.rows * args.columns, [&](Range rows, int) { kernel(args, rows); });
  }

  void copy(Dtype dtype, const CopyArgs& args) override {
    const Walk& walk = args.walk;
    const Index last = walk.rank - 1;
    if (last > 0 && walk.stride[0][last - 1] == 1 && walk.stride[1][last] == 1) {
      const Index rows = walk.extent[last - 1], matrices = args.elements / (rows * walk.extent[last]);
      share(matrices * pieces(rows, kTurnedSide), args.elements,
            [&](Range bands, int) { typed(dtype).copy_turned(args, bands); });
    } else {
      share(args.elements, args.elements, [&](Range elements, int) { typed(dtype).copy(args, elements); });
    }
  }

  void gather(Dtype dtype, const IndexArgs& args) override {
    const Index rows = args.outer * args.out_extent;
    share(rows, rows * args.inner, [&](Range mine, int) { typed(dtype).gather(args, mine); });
  }

  void scatter_add(Dtype dtype, const IndexArgs& args) override {
    const double work = double(args.outer * args.inner) * (args.in_extent + args.out_extent);
    share(args.outer * args.out_extent, work, [&](Range mine, int) { typed(dtype).scatter_add(args, mine); });
  }

  void at_targets(Dtype dtype, const AtTargetsArgs& args) override {
    share(args.rows, args.rows * args.columns, [&](Range rows, int) { typed(dtype).at_targets(args, rows); });
  }

  void update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index elements) override {
    share(args.chunks, elements, [&](Range chunks, int) { typed(dtype).update[int(kernel)](args, chunks); });
  }

  void run_chain(Dtype dtype, const ChainStep* steps, int length, Index elements) noexcept override {
    const Index block = std::min<Index>(grain_, kChainBlockBytes / size_of(dtype));
    if (length == 1 && steps->out_block == ChainStep::kInMemory) return map(steps->map, dtype, steps->args);
    share(pieces(elements, block), double(elements) * length, [&](Range blocks, int) {
      run_blocks(typed(dtype), size_of(dtype), {steps, steps + length}, block,
                 {blocks.begin * block, std::min(elements, blocks.end * block)});
    });
  }

  void run_layer(Layer layer, Profile profile, Dtype dtype, const void* args, Tasks tasks) override {
    const auto kernel = typed(dtype).layer[int(layer)][int(profile)];
    std::vector<Array> scratch;
    make_panels(parts(tasks.count, tasks.work));
    while (int(scratch.size()) < parts(tasks.count, tasks.work))
      scratch.emplace_back(*this, dtype, Shape{tasks.scratch});
    share(tasks.count, tasks.work,
          [&](Range mine, int part) { kernel(args, mine, scratch[part].data(), panels_[part]); });
  }

 private:
  void make_panels(int count) {
    while (int(panels_.size()) < count) panels_.push_back(host_allocate(kPanelBytes));
  }

  const TypedKernels& typed(Dtype dtype) const {
    return dtype == Dtype::float32 ? kernels_.float32 : kernels_.float64;
  }

  int parts(Index count, double work) const {
    return work < 2 * grain_ ? 1 : std::min<double>({work / grain_, double(count), double(threads_)});
  }

  // Calls `task(range, part)` on even shares of `count` things, which together are `work` elements of work.
  template <class Task>
  void share(Index count, double work, const Task& task) const {
    const int shares = parts(count, work);
    if (shares == 1) return task({0, count}, 0);
    run_parts(shares, [&](int part) { task({count * part / shares, count * (part + 1) / shares}, part); });
  }

  const Kernels& kernels_;
  const int threads_;
  const Index grain_;
  std::vector<void*> panels_;
};

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : compiled_sets()) {
    if (set.available) names.push_back(set.name);
  }
  return names;
}

Device& make_device(const std::string& instruction_set, int threads, Index grain) {
  if (threads < 1 || grain < 1) refuse("InvalidArgument", "threads and grain must be positive");
  for (const InstructionSet& set : compiled_sets()) {
    if (set.available && instruction_set == set.name) return *new CpuDevice(set.kernels, threads, grain);
  }
  refuse("Unavailable", "this processor cannot run ", instruction_set);
}

std::vector<Index> kernel_edges() {
  std::vector<Index> edges{kPanelRows,     kPanelRowBytes / 4,  kPanelRowBytes / 8, kPanelDepth, kFewRows,
                           kStreamedDepth, kExponentialsAtOnce, kTurnedSide,        kSumColumns};
  for (const InstructionSet& set : compiled_sets()) {
    for (const TypedKernels* typed : {&set.kernels.float32, &set.kernels.float64}) {
      edges.insert(edges.end(), {typed->vector_elements, typed->tile_rows, typed->tile_columns});
    }
  }
  return edges;
}

}  // namespace tapelaws::cpu
