// Host memory. All but small blocks are aligned to cache lines. Freed blocks are kept for reuse, since a
// fresh page costs more than most kernels spend on it. The GIL guards the cache.
#pragma once

#include <cstddef>

namespace tapelaws {

constexpr size_t kCacheLine = 64;

void* host_allocate(size_t bytes);
void host_release(void* block, size_t bytes) noexcept;

}  // namespace tapelaws
