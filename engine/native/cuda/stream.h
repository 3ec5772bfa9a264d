// A GPU's default stream, reached through NVIDIA's driver itself: a launch through Python costs several times
// as much. Nothing here is linked with the driver, whose functions are looked up when a GPU is first used.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace tapelaws::cuda {

class Stream {
 public:
  // `staging` is page-locked host memory, from which the GPU copies when it gets that far.
  Stream(const std::function<void*(const char*)>& driver_function, void* context, char* staging,
         size_t staging_bytes);

  void launch(void* kernel, unsigned blocks, unsigned threads, const void* args);

  // Queues a copy of the bytes as they are now. False if they are too many to stage.
  bool upload(void* to, const void* from, size_t bytes);

  // Calls `wait`, which outlasts all that is queued so far, and which other threads may interrupt.
  template <class Wait>
  void drain_by(Wait wait) {
    const size_t before = uploads_;
    wait();
    if (uploads_ == before) staged_ = 0;
  }

 private:
  template <class Call>
  void in_context(Call call);
  void require_success(int status);

  int (*error_name_)(int, const char**);
  int (*current_context_)(void**);
  int (*push_context_)(void*);
  int (*pop_context_)(void**);
  int (*launch_)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                 const void**, void**);
  int (*copy_)(void*, const void*, size_t, void*);
  int (*synchronize_)(void*);

  void* const context_;
  char* const staging_;
  const size_t staging_bytes_;
  size_t staged_ = 0, uploads_ = 0;
};

}  // namespace tapelaws::cuda
