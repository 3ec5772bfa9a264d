// One start of a kernel.
#pragma once

#include <array>
#include <cstring>

#include "kernels/arguments.h"

namespace tapelaws::cuda {

struct Launch {
  // The arrays that the kernel reads, by their first addresses. The rest are null.
  using Reads = std::array<const void*, kMaxInputs>;

  template <class Args>
  Launch(unsigned blocks, unsigned threads, const Args& given, Reads reads)
      : blocks(blocks), threads(threads), reads(reads), bytes(sizeof given) {
    static_assert(sizeof given <= sizeof args);
    std::memcpy(args, &given, sizeof given);
  }

  // Null for a kernel on a list, which may write any array.
  const void* output() const { return args[0]; }

  void* kernel = nullptr;
  unsigned blocks, threads;
  Reads reads;
  size_t bytes;
  const void* args[(sizeof(ReduceArgs) + sizeof(void*) - 1) / sizeof(void*)];
};

}  // namespace tapelaws::cuda
