// The launch code: which CUDA kernel to run, and on how large a grid. A GPU and the emulator both run it,
// and differ only in how they hold memory and start a kernel.
#pragma once

#include <vector>

#include "../device.h"
#include "cuda/launch.h"

namespace tapelaws::cuda {

// Extents at which the CUDA kernels change how they divide their work.
std::vector<Index> kernel_edges();

class CudaDevice : public Device {
 public:
  // Kernels loop over whatever does not fit in `max_blocks` blocks.
  CudaDevice(std::string name, Index processors, Index max_blocks)
      : Device(std::move(name), false), processors_(processors), max_blocks_(max_blocks) {}

  void map(Map map, Dtype dtype, const MapArgs& args) final;
  void cast(Dtype dtype, const CastArgs& args) override;
  void reduce(Reduction reduction, Dtype dtype, const ReduceArgs& args) final;
  void matmul(Profile profile, Dtype dtype, const MatmulArgs& args) final;
  void map_rows(RowFunction function, Profile profile, Dtype dtype, const RowArgs& args) final;
  void copy(Dtype dtype, const CopyArgs& args) final;
  void gather(Dtype dtype, const IndexArgs& args) final;
  void scatter_add(Dtype dtype, const IndexArgs& args) final;
  void at_targets(Dtype dtype, const AtTargetsArgs& args) final;
  void update(UpdateKernel kernel, Dtype dtype, const UpdateArgs& args, Index elements) final;
  void on_list(ListKernel kernel, Dtype dtype, const ListArgs& args) final;

 protected:
  virtual void launch(const std::string& kernel, Launch launch) = 0;

 private:
  template <class Args>
  void start(const char* kernel, Dtype dtype, Index blocks, const Args& args, int threads = kBlockThreads);
  void index(const char* by_elements, const char* by_quads, Dtype dtype, const IndexArgs& args);

  const Index processors_, max_blocks_;
};

}  // namespace tapelaws::cuda
