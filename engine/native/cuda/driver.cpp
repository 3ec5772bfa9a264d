#include "cuda/driver.h"

#include "refusal.h"

namespace tapelaws::cuda {

Driver::Driver(const std::function<void*(const char*)>& function_named, void* context) : context_(context) {
  const auto bind = [&](auto*& function, const char* name) {
    function = reinterpret_cast<decltype(+function)>(function_named(name));
  };
  bind(error_name_, "cuGetErrorName");
  bind(current_context_, "cuCtxGetCurrent");
  bind(push_context_, "cuCtxPushCurrent_v2");
  bind(pop_context_, "cuCtxPopCurrent_v2");
  bind(launch, "cuLaunchKernel");
  bind(copy, "cuMemcpyHtoDAsync_v2");
  bind(synchronize, "cuStreamSynchronize");
  bind(create_graph, "cuGraphCreate");
  bind(add_node, "cuGraphAddKernelNode_v2");
  bind(instantiate, "cuGraphInstantiateWithFlags");
  bind(update_node, "cuGraphExecKernelNodeSetParams_v2");
  bind(launch_graph, "cuGraphLaunch");
  bind(destroy_instance, "cuGraphExecDestroy");
  bind(destroy_graph, "cuGraphDestroy");
}

// An error may come from any earlier launch and corrupts all later ones, so it ends the run.
void Driver::require_success(int status) const {
  if (status == 0) return;
  const char* name = nullptr;
  error_name_(status, &name);
  refuse("Unavailable", "the GPU failed: ", name ? name : "an unknown error");
}

}  // namespace tapelaws::cuda
