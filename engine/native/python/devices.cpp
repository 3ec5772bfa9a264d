#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cpu/device.h"
#include "cuda/device.h"
#include "cuda/free_lists.h"
#include "cuda/stream.h"
#include "cuda/tiles.h"
#include "python/bindings.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

nb::object memory_view(const void* memory, size_t bytes, int access) {
  PyObject* view = PyMemoryView_FromMemory(static_cast<char*>(const_cast<void*>(memory)), bytes, access);
  if (!view) throw nb::python_error();
  return nb::steal(view);
}

void* address_in(nb::handle number) { return reinterpret_cast<void*>(nb::cast<uintptr_t>(number)); }

// Takes its memory from a tapelaws.engine.cuda.driver.Driver.
class DrivenDevice : public cuda::CudaDevice {
 public:
  DrivenDevice(std::string name, nb::object driver)
      : CudaDevice(std::move(name), nb::cast<Index>(driver.attr("processors")),
                   nb::cast<Index>(driver.attr("max_blocks"))),
        driver_(std::move(driver)) {}

  Allocation allocate(size_t bytes) override {
    nb::object memory = driver_.attr("allocate")(bytes);
    if (memory.is_none()) refuse("OutOfMemory", "cannot allocate ", bytes, " bytes on ", name);
    void* address = address_in(memory.attr("ptr"));
    return {address, memory.release().ptr()};
  }

  void release(void* owner) noexcept override { handle_of(owner).dec_ref(); }

  void upload(void* owner, const void* from, size_t bytes) override {
    driver_.attr("upload")(handle_of(owner), memory_view(from, bytes, PyBUF_READ));
  }

  void download(void* owner, void* to, size_t bytes) override {
    driver_.attr("download")(handle_of(owner), memory_view(to, bytes, PyBUF_WRITE));
  }

 protected:
  const nb::object driver_;

 private:
  static nb::handle handle_of(void* owner) { return static_cast<PyObject*>(owner); }
};

// Each array is allocated afresh, so that the emulator can poison it and guard its ends.
class EmulatedDevice final : public DrivenDevice {
 public:
  using DrivenDevice::DrivenDevice;

 private:
  void launch(const std::string& kernel, cuda::Launch launch) override {
    driver_.attr("launch")(kernel, launch.blocks, launch.threads, nb::bytes(launch.args, launch.bytes));
  }
};

// Once it has seen a workload's kernels and sizes, it calls Python only for downloads and large uploads.
class GpuDevice final : public DrivenDevice {
 public:
  GpuDevice(std::string name, nb::object gpu)
      : DrivenDevice(std::move(name), gpu),
        stream_({[&](const char* function) { return address_in(gpu.attr("driver_function")(function)); },
                 address_in(gpu.attr("context"))},
                static_cast<char*>(address_in(gpu.attr("staging").attr("ptr"))),
                nb::cast<size_t>(gpu.attr("staging_bytes"))),
        blocks_([this](size_t bytes) { return DrivenDevice::allocate(bytes); },
                [this](void* owner) { DrivenDevice::release(owner); }) {}

  void as_one_run(const std::function<void()>& work) override { stream_.as_one_run(work); }

  Allocation allocate(size_t bytes) override {
    const auto take = [&] { return blocks_.take(bytes); };
    Block* block = blocks_.has_idle(bytes) ? take() : stream_.around_python(take);
    return {block->memory.address, block};
  }

  void release(void* block) noexcept override { blocks_.keep(static_cast<Block*>(block)); }

  void upload(void* block, const void* from, size_t bytes) override {
    const Allocation& memory = static_cast<Block*>(block)->memory;
    if (!stream_.upload(memory.address, from, bytes)) {
      stream_.around_python([&] { DrivenDevice::upload(memory.owner, from, bytes); });
    }
  }

  void download(void* block, void* to, size_t bytes) override {
    stream_.drain_by([&] { DrivenDevice::download(static_cast<Block*>(block)->memory.owner, to, bytes); });
  }

 private:
  using Block = cuda::FreeLists::Block;

  void launch(const std::string& name, cuda::Launch launch) override {
    void*& kernel = kernels_[name];
    if (!kernel) kernel = stream_.around_python([&] { return address_in(driver_.attr("kernel")(name)); });
    launch.kernel = kernel;
    stream_.launch(launch);
  }

  cuda::Stream stream_;
  cuda::FreeLists blocks_;
  std::unordered_map<std::string, void*> kernels_;
};

template <class Kind>
Device* make_device(std::string name, nb::object driver) {
  return new Kind(std::move(name), std::move(driver));
}

}  // namespace

Device& default_cpu() {
  return nb::cast<Device&>(nb::module_::import_("tapelaws.engine.devices").attr("device_named")("cpu"));
}

void bind_devices(nb::module_& module) {
  constexpr auto kForever = nb::rv_policy::reference;
  nb::class_<Device>(module, "Device").def_ro("name", &Device::name);
  module.def("instruction_sets", cpu::instruction_sets);
  module.def("cpu_device", cpu::make_device, kForever);
  module.def("emulated_device", make_device<EmulatedDevice>, kForever);
  module.def("gpu_device", make_device<GpuDevice>, kForever);
  module.def("kernel_edges", [] {
    std::vector<Index> edges = cpu::kernel_edges();
    for (Index edge : cuda::kernel_edges()) edges.push_back(edge);
    return edges;
  });
  module.def("matmul_tiles", [] {
    nb::list tiles;
    for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
      for (const cuda::Tile& tile : cuda::tiles_for(dtype)) {
        tiles.append(nb::make_tuple(name_of(dtype), tile.rows, tile.columns, tile.depth, tile.threads));
      }
    }
    return tiles;
  });
  module.attr("ARGUMENTS_HASH") = TAPELAWS_ARGUMENTS_HASH;
}

}  // namespace tapelaws::python
