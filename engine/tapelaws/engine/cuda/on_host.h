// Runs CUDA kernel source on the host. Each thread of a block is a fiber that runs until it must wait for
// others. Blocks and threads take their turns in shuffled order, so a missing barrier changes the result.
#pragma once

// Apple declares the context routines only under _XOPEN_SOURCE, and only then has ucontext_t room for the
// registers, so this must come before every system header. _DARWIN_C_SOURCE brings back what that hides.
#ifdef __APPLE__
#ifndef _XOPEN_SOURCE
#define _XOPEN_SOURCE 700
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE
#endif
#endif

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

namespace {

struct Dimension {
  unsigned x;
} threadIdx, blockIdx, gridDim;

namespace emulator {

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackBytes = 64 << 10;

enum class State { ready, at_barrier, at_shuffle, done, faulted };

struct Thread {
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  jmp_buf resume;
  State state;
  int line;
  unsigned source_lane;
  unsigned long long offered, received;
};

std::vector<std::unique_ptr<Thread>> threads;
jmp_buf scheduler;
void (*kernel)(const void*);
const void* kernel_args;
std::minstd_rand order;
const char* fault;

Thread& current() { return *threads[threadIdx.x]; }

// _setjmp and _longjmp switch fibers without the system call that swapcontext makes.
__attribute__((noinline)) void wait(State state, int line) {
  current().state = state;
  current().line = line;
  if (!_setjmp(current().resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void take_turn(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(current().resume, 1);
}

void thread_main() {
  for (;;) {
    wait(State::done, 0);
    kernel(kernel_args);
  }
}

// Apple marks the context routines as deprecated, and offers nothing in their place.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
__attribute__((noinline)) void add_thread() {
  threadIdx.x = threads.size();
  threads.push_back(std::make_unique<Thread>());
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = current().stack.get();
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, thread_main, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}
#pragma GCC diagnostic pop

bool all_wait_together(unsigned first, unsigned count, State state) {
  return std::all_of(&threads[first], &threads[first] + count, [&](const auto& thread) {
    return thread->state == state && thread->line == threads[first]->line;
  });
}

// Lets go of every warp that has met at a shuffle, or else of a block that has met at a barrier.
void release(unsigned size, std::vector<unsigned>& ready) {
  for (unsigned first = 0; first < size; first += kWarpSize) {
    if (!all_wait_together(first, kWarpSize, State::at_shuffle)) continue;
    for (unsigned thread = first; thread < first + kWarpSize; ++thread) {
      threads[thread]->received = threads[first + threads[thread]->source_lane]->offered;
      ready.push_back(thread);
    }
  }
  if (all_wait_together(0, size, State::at_barrier)) {
    for (unsigned thread = 0; thread < size; ++thread) ready.push_back(thread);
  }
}

// False if the threads come to wait for each other in different places.
bool run_block(unsigned size) {
  std::vector<unsigned> ready(size);
  std::iota(ready.begin(), ready.end(), 0);
  while (!ready.empty()) {
    std::shuffle(ready.begin(), ready.end(), order);
    for (unsigned thread : ready) take_turn(thread);
    ready.clear();
    release(size, ready);
  }
  return all_wait_together(0, size, State::done);
}

// Says what went wrong, or returns null.
const char* launch(void (*entry)(const void*), const void* args, unsigned blocks, unsigned size,
                   unsigned seed) {
  fault = nullptr;
  while (threads.size() < size) add_thread();
  kernel = entry;
  kernel_args = args;
  gridDim.x = blocks;
  order.seed(seed);
  std::vector<unsigned> queue(blocks);
  std::iota(queue.begin(), queue.end(), 0);
  std::shuffle(queue.begin(), queue.end(), order);
  for (unsigned block : queue) {
    blockIdx.x = block;
    if (!run_block(size)) {
      threads.clear();  // They are stuck inside the kernel.
      return fault ? fault : "threads wait for each other in different places";
    }
  }
  return nullptr;
}

// The thread stops for good, as the host's own vector instructions might crash on this address.
__attribute__((noinline)) void stop_misaligned() {
  fault = "a vector is not aligned";
  wait(State::faulted, 0);
}

template <class T>
T shuffle(T value, unsigned source_lane, int line) {
  std::memcpy(&current().offered, &value, sizeof value);
  current().source_lane = source_lane < kWarpSize ? source_lane : threadIdx.x % kWarpSize;
  wait(State::at_shuffle, line);
  std::memcpy(&value, &current().received, sizeof value);
  return value;
}

}  // namespace emulator
}  // namespace

#define __shared__ static
#define __syncthreads() emulator::wait(emulator::State::at_barrier, __LINE__)
#define __shfl_sync(mask, value, lane) emulator::shuffle(value, lane, __LINE__)
#define __shfl_xor_sync(mask, value, bits) \
  emulator::shuffle(value, threadIdx.x % emulator::kWarpSize ^ (bits), __LINE__)
#define TAPELAWS_REQUIRE_ALIGNED(address, bytes) \
  if (reinterpret_cast<size_t>(address) % (bytes)) emulator::stop_misaligned()
#define __fmaf_rn std::fma
#define __fma_rn std::fma

#define TAPELAWS_ENTRY(name, Args, threads, resident)                                             \
  static void name##_thread(const Args& args);                                                    \
  extern "C" const char* name(const void* bytes, unsigned blocks, unsigned size, unsigned seed) { \
    if (size != (threads)) return "the block has the wrong number of threads";                    \
    Args args;                                                                                    \
    std::memcpy(&args, bytes, sizeof args);                                                       \
    auto entry = [](const void* given) { name##_thread(*static_cast<const Args*>(given)); };      \
    return emulator::launch(entry, &args, blocks, size, seed);                                    \
  }                                                                                               \
  static void name##_thread(const Args& args)
