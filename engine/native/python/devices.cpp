#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cpu/device.h"
#include "cuda/device.h"
#include "python/bindings.h"

namespace tapelaws::python {
namespace {

nb::object memory_view(const void* memory, size_t bytes, int access) {
  PyObject* view = PyMemoryView_FromMemory(static_cast<char*>(const_cast<void*>(memory)), bytes, access);
  if (!view) throw nb::python_error();
  return nb::steal(view);
}

// Passes memory and launches on to a tapelaws.engine.cuda.driver.Driver.
class DrivenDevice final : public cuda::CudaDevice {
 public:
  DrivenDevice(std::string name, nb::object driver)
      : CudaDevice(std::move(name), nb::cast<Index>(driver.attr("max_blocks"))), driver_(std::move(driver)) {}

  Allocation allocate(size_t bytes) override {
    nb::object memory = driver_.attr("allocate")(bytes);
    void* address = reinterpret_cast<void*>(nb::cast<uintptr_t>(memory.attr("ptr")));
    return {address, memory.release().ptr()};
  }

  void release(void* owner) noexcept override { handle_of(owner).dec_ref(); }

  void upload(void* owner, const void* from, size_t bytes) override {
    driver_.attr("upload")(handle_of(owner), memory_view(from, bytes, PyBUF_READ));
  }

  void download(void* owner, void* to, size_t bytes) override {
    driver_.attr("download")(handle_of(owner), memory_view(to, bytes, PyBUF_WRITE));
  }

 private:
  static nb::handle handle_of(void* owner) { return static_cast<PyObject*>(owner); }

  void launch(const std::string& kernel, Index blocks, const void* args, size_t bytes) override {
    driver_.attr("launch")(kernel, blocks, kBlockThreads, nb::bytes(args, bytes));
  }

  const nb::object driver_;
};

}  // namespace

Device& default_cpu() {
  return nb::cast<Device&>(nb::module_::import_("tapelaws.engine.devices").attr("device_named")("cpu"));
}

void bind_devices(nb::module_& module) {
  constexpr auto kForever = nb::rv_policy::reference;
  nb::class_<Device>(module, "Device").def_ro("name", &Device::name);
  module.def("instruction_sets", cpu::instruction_sets);
  module.def("cpu_device", cpu::make_device, kForever);
  module.def(
      "cuda_device",
      [](std::string name, nb::object driver) -> Device* { return new DrivenDevice(name, driver); },
      kForever);
  module.def("kernel_edges", [] {
    std::vector<Index> edges = cpu::kernel_edges();
    edges.insert(edges.end(), {kSumBlock, kSumLanes, kWarp, kBlockThreads, kTile, kTileDepth, kUpdateChunk});
    return edges;
  });
  module.attr("ARGUMENTS_HASH") = TAPELAWS_ARGUMENTS_HASH;
}

}  // namespace tapelaws::python
