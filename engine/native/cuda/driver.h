// NVIDIA's driver, called directly: a launch through Python costs several times as much. Nothing here is
// linked with it. Its functions are looked up when a GPU is first used.
#pragma once

#include <cstddef>
#include <functional>

namespace tapelaws::cuda {

constexpr void* kDefaultStream = nullptr;

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNode {
  void* function;
  unsigned grid[3], block[3], shared_bytes;
  const void** arguments;
  void **extra = nullptr, *kernel = nullptr, *context = nullptr;
};

class Driver {
 public:
  Driver(const std::function<void*(const char*)>& function_named, void* context);

  // Calls one of the functions below. This thread may have another GPU's context, or none, and gets it back.
  template <class... Parameters, class... Arguments>
  void call(int (*function)(Parameters...), Arguments... arguments) const {
    void* found = nullptr;
    require_success(current_context_(&found));
    if (found == context_) return require_success(function(arguments...));
    require_success(push_context_(context_));
    const int status = function(arguments...);
    require_success(pop_context_(&found));
    require_success(status);
  }

  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                const void**, void**);
  int (*copy)(void*, const void*, size_t, void*);
  int (*synchronize)(void*);
  int (*create_graph)(void**, unsigned);
  int (*add_node)(void**, void*, void* const*, size_t, const KernelNode*);
  int (*instantiate)(void**, void*, unsigned long long);
  int (*update_node)(void*, void*, const KernelNode*);
  int (*launch_graph)(void*, void*);
  int (*destroy_instance)(void*);
  int (*destroy_graph)(void*);

 private:
  void require_success(int status) const;

  int (*error_name_)(int, const char**);
  int (*current_context_)(void**);
  int (*push_context_)(void*);
  int (*pop_context_)(void**);
  void* const context_;
};

}  // namespace tapelaws::cuda
