#include "cuda/stream.h"

namespace tapelaws::cuda {
namespace {

constexpr size_t kStagingAlignment = 256;
// The GPU gets no work while launches are held back. So the first of a run go at once, which is all of a
// short one, and the rest go in parts.
constexpr size_t kFirstAtOnce = 16, kMostHeld = 2048;

}  // namespace

void Stream::start(const Launch& launch) {
  const void* args = launch.args;
  driver_.call(driver_.launch, launch.kernel, launch.blocks, 1u, 1u, launch.threads, 1u, 1u, 0u,
               kDefaultStream, &args, nullptr);
}

void Stream::launch(const Launch& launch) {
  const bool may_wait = holds_ && ++launches_in_run_ > kFirstAtOnce && launch.output();
  if (!may_wait || held_.size() == kMostHeld) flush();
  may_wait ? held_.push_back(launch) : start(launch);
}

void Stream::flush() {
  if (held_.empty()) return;
  const std::vector<Launch> launches = std::exchange(held_, {});
  if (graphs_.replay(launches)) return;
  for (const Launch& launch : launches) start(launch);
}

void Stream::as_one_run(const std::function<void()>& work) {
  launches_in_run_ = 0;
  try {
    const Holding holding(*this, true);
    work();
  } catch (...) {
    held_.clear();  // They would write only arrays that the failed work has dropped.
    throw;
  }
  flush();
}

bool Stream::upload(void* to, const void* from, size_t bytes) {
  if (bytes > staging_bytes_ / 2) return false;
  flush();
  if (staged_ + bytes > staging_bytes_) {
    driver_.call(driver_.synchronize, kDefaultStream);
    staged_ = 0;
  }
  char* const copy = staging_ + staged_;
  std::memcpy(copy, from, bytes);
  staged_ += (bytes + kStagingAlignment - 1) / kStagingAlignment * kStagingAlignment;
  ++uploads_;
  driver_.call(driver_.copy, to, copy, bytes, kDefaultStream);
  return true;
}

}  // namespace tapelaws::cuda
