// Takes a chain of maps through a range of elements, a block at a time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../device.h"
#include "cpu/kernels.h"
#include "host_memory.h"
#include "kernels/walk.h"

namespace tapelaws::cpu {

constexpr Index kBlocksAhead = 1;

struct ChainSteps {
  const ChainStep *begin, *end;
};

inline void run_blocks(const TypedKernels& kernels, size_t element_bytes, ChainSteps given, Index block,
                       Range range) {
  alignas(kCacheLine) char scratch[kMaxChainLength][kChainBlockBytes];
  ChainStep steps[kMaxChainLength];
  ChainStep* const last = std::copy(given.begin, given.end, steps);
  const char* streams[kMaxChainLength * (kMaxInputs + 1)];
  int stream_count = 0;
  for (const ChainStep* step = steps; step < last; ++step) {
    for (int i = 0; i < kMaxInputs; ++i) {
      if (step->streams[i]) streams[stream_count++] = static_cast<const char*>(step->args.in[i]);
    }
    if (step->out_block == ChainStep::kInMemory)
      streams[stream_count++] = static_cast<const char*>(step->args.out);
  }
  const Index share = pieces(pieces(block * element_bytes, kCacheLine), last - steps) * kCacheLine;
  for (Index first = range.begin; first < range.end; first += block) {
    // A kernel adds an element's position to each address.
    const auto shifted = [&](int number) {
      return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(scratch[number]) - first * element_bytes);
    };
    for (ChainStep* step = steps; step < last; ++step) {
      if (step->out_block != ChainStep::kInMemory) step->args.out = shifted(step->out_block);
      for (int i = 0; i < kMaxInputs; ++i) {
        if (step->in_block[i] != ChainStep::kInMemory) step->args.in[i] = shifted(step->in_block[i]);
      }
      // Each step fetches a share of a later block, so that memory is busy while the cached steps run.
      const Index ahead = (first + kBlocksAhead * block) * element_bytes + (step - steps) * share;
      for (Index line = ahead; line < ahead + share; line += kCacheLine) {
        for (int s = 0; s < stream_count; ++s) __builtin_prefetch(streams[s] + line);
      }
      kernels.map[int(step->map)](step->args, {first, std::min(range.end, first + block)});
    }
  }
}

}  // namespace tapelaws::cpu
