#include "cpu/threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "float_mode.h"

namespace tapelaws::cpu {
namespace {

// Kernels come in quick succession, and waking a sleeping thread takes longer than many of them.
constexpr std::chrono::microseconds kSpinTime(200);

class Pool {
 public:
  void run(int parts, void (*task)(const void*, int), const void* context) {
    hire(parts - 1);
    task_ = task;
    context_ = context;
    unfinished_ = parts;
    {
      const std::lock_guard lock(mutex_);
      unclaimed_ = parts;
    }
    for (int part = 1; part < parts; ++part) wake_.notify_one();
    help();
    while (unfinished_ > 0) std::this_thread::yield();
  }

 private:
  void hire(int wanted) {
    try {
      for (; workers_ < wanted; ++workers_) std::thread([this] { work(); }).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give. Those that there are will do all the parts.
    }
  }

  void help() {
    for (int left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      task_(context_, left - 1);
      --unfinished_;
      left = unclaimed_;
    }
  }

  [[noreturn]] void work() {
    const IeeeMode mode;
    for (;;) {
      const auto sleep_at = std::chrono::steady_clock::now() + kSpinTime;
      while (unclaimed_ == 0 && std::chrono::steady_clock::now() < sleep_at) std::this_thread::yield();
      if (unclaimed_ == 0) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [this] { return unclaimed_ > 0; });
      }
      help();
    }
  }

  int workers_ = 0;
  void (*task_)(const void*, int) = nullptr;
  const void* context_ = nullptr;
  std::atomic<int> unclaimed_{0}, unfinished_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
};

// Never freed, since its workers outlive main. A forked child has no workers, and starts a pool of its own.
Pool* pool = nullptr;

}  // namespace

void run_parts(int parts, void (*task)(const void*, int), const void* context) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });
  if (!pool) pool = new Pool;
  pool->run(parts, task, context);
}

}  // namespace tapelaws::cpu
