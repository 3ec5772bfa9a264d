#include "cuda/stream.h"

#include <cstring>

#include "refusal.h"

namespace tapelaws::cuda {
namespace {

constexpr void* kDefaultStream = nullptr;
constexpr size_t kStagingAlignment = 256;

}  // namespace

Stream::Stream(const std::function<void*(const char*)>& driver_function, void* context, char* staging,
               size_t staging_bytes)
    : context_(context), staging_(staging), staging_bytes_(staging_bytes) {
  const auto bind = [&](auto*& function, const char* name) {
    function = reinterpret_cast<decltype(+function)>(driver_function(name));
  };
  bind(error_name_, "cuGetErrorName");
  bind(current_context_, "cuCtxGetCurrent");
  bind(push_context_, "cuCtxPushCurrent_v2");
  bind(pop_context_, "cuCtxPopCurrent_v2");
  bind(launch_, "cuLaunchKernel");
  bind(copy_, "cuMemcpyHtoDAsync_v2");
  bind(synchronize_, "cuStreamSynchronize");
}

// An error may come from any earlier launch and spoils all later ones, so it ends the run.
void Stream::require_success(int status) {
  if (status == 0) return;
  const char* name = nullptr;
  error_name_(status, &name);
  refuse("Unavailable", "the GPU failed: ", name ? name : "an unknown error");
}

// This thread may have another GPU's context, or none, and gets it back.
template <class Call>
void Stream::in_context(Call call) {
  void* found = nullptr;
  require_success(current_context_(&found));
  if (found == context_) return require_success(call());
  require_success(push_context_(context_));
  const int status = call();
  require_success(pop_context_(&found));
  require_success(status);
}

void Stream::launch(void* kernel, unsigned blocks, unsigned threads, const void* args) {
  in_context([&] { return launch_(kernel, blocks, 1, 1, threads, 1, 1, 0, kDefaultStream, &args, nullptr); });
}

bool Stream::upload(void* to, const void* from, size_t bytes) {
  if (bytes > staging_bytes_ / 2) return false;
  if (staged_ + bytes > staging_bytes_) {
    in_context([&] { return synchronize_(kDefaultStream); });
    staged_ = 0;
  }
  char* const copy = staging_ + staged_;
  std::memcpy(copy, from, bytes);
  staged_ += (bytes + kStagingAlignment - 1) / kStagingAlignment * kStagingAlignment;
  ++uploads_;
  in_context([&] { return copy_(to, copy, bytes, kDefaultStream); });
  return true;
}

}  // namespace tapelaws::cuda
