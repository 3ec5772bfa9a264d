// The launch code: which CUDA kernel to run, and on how large a grid. A GPU and the emulator both run it,
// and differ only in how they hold memory and start a kernel.
#pragma once

#include "../device.h"

namespace tapelaws::cuda {

class CudaDevice : public Device {
 public:
  // Kernels loop over whatever does not fit in `max_blocks` blocks.
  CudaDevice(std::string name, Index max_blocks) : Device(std::move(name), false), max_blocks_(max_blocks) {}

  void map(Map map, Dtype dtype, const MapArgs& args) final;
  void reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) final;
  void matmul(Profile profile, Dtype dtype, const MatmulArgs& args) final;
  void map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) final;
  void copy(Dtype dtype, const CopyArgs& args) final;
  void gather(Dtype dtype, const IndexArgs& args) final;
  void scatter_add(Dtype dtype, const IndexArgs& args) final;
  void at_targets(Dtype dtype, const AtTargetsArgs& args) final;
  void update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index cells) final;

 protected:
  // Starts `kernel` on blocks of kBlockThreads threads, with one struct as its argument.
  virtual void launch(const std::string& kernel, Index blocks, const void* args, size_t bytes) = 0;

 private:
  template <class Args>
  void start(const char* kernel, Dtype dtype, Index blocks, const Args& args);

  const Index max_blocks_;
};

}  // namespace tapelaws::cuda
