// What a device does: hold memory and run kernels. Tapes and ops are written once, against this.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "kernels/arguments.h"
#include "kernels/maps.h"
#include "kernels/rows.h"
#include "layers.h"

namespace tapelaws {

enum class Dtype : unsigned char { float32, float64, int64 };
enum class Profile : unsigned char { strict, fast };

constexpr size_t size_of(Dtype dtype) { return dtype == Dtype::float32 ? 4 : 8; }

constexpr const char* name_of(Dtype dtype) {
  return dtype == Dtype::float32 ? "float32" : dtype == Dtype::float64 ? "float64" : "int64";
}

// Memory on a device that is not the host. `owner` keeps it alive.
struct Allocation {
  void* address;
  void* owner;
};

// A multiply-add costs about this many times less than an element of a map.
constexpr Index kMultiplyAddsPerElement = 16;

constexpr int kMaxChainLength = 32;

// One map of a chain. An array that no longer exists is held in a numbered block of scratch memory.
struct ChainStep {
  static constexpr int kInMemory = -1;
  Map map;
  MapArgs args;
  int out_block, in_block[kMaxInputs];
  bool
      streams[kMaxInputs];  // The input comes from memory, is not broadcast, and no earlier step has read it.
};

// A device lives as long as the process. It is called with the GIL held, and never with an empty output.
class Device {
 public:
  Device(std::string name, bool is_host) : name(std::move(name)), is_host(is_host) {}
  virtual ~Device() = default;

  const std::string name;
  // Host arrays keep their elements beside their header, and so need none of the four memory functions.
  const bool is_host;
  // By dtype and map. A map of few elements goes straight to these, since setting one up would cost more than
  // it.
  const FlatMap* flat_maps[2] = {};
  Index most_flat_elements = 0;
  bool chains(Index elements) const { return is_host && elements > most_flat_elements; }

  virtual Allocation allocate(size_t) { return {}; }
  virtual void release(void* /*owner*/) noexcept {}
  virtual void upload(void* /*owner*/, const void* /*from*/, size_t) {}
  virtual void download(void* /*owner*/, void* /*to*/, size_t) {}

  // Only a download reads what the kernels of `work` write before it has returned, so a GPU may launch them
  // together.
  virtual void as_one_run(const std::function<void()>& work) { work(); }

  virtual void map(Map map, Dtype dtype, const MapArgs& args) = 0;
  virtual void cast(Dtype dtype, const CastArgs& args) = 0;
  virtual void reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) = 0;
  virtual void matmul(Profile profile, Dtype dtype, const MatmulArgs& args) = 0;
  virtual void map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) = 0;
  virtual void copy(Dtype dtype, const CopyArgs& args) = 0;
  virtual void gather(Dtype dtype, const IndexArgs& args) = 0;
  virtual void scatter_add(Dtype dtype, const IndexArgs& args) = 0;
  virtual void at_targets(Dtype dtype, const AtTargetsArgs& args) = 0;
  virtual void update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index elements) = 0;
  // Only the host has these two.
  virtual void run_chain(Dtype, const ChainStep*, int /*length*/, Index /*elements*/) noexcept {}
  virtual void run_layer(Layer, Profile, Dtype, const void* /*args*/, Tasks) {}
  // This only saves launches, so the host does without it.
  virtual void on_list(ListKernel, Dtype, const ListArgs&) {}
};

}  // namespace tapelaws
