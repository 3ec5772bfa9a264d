// Large blocks of host memory, cut from regions that the process keeps. Neighbouring holes merge, so memory
// that one size has freed can serve another.
#pragma once

#include <cstddef>

namespace tapelaws {

// Null if the system has no memory.
void* allocate_large(size_t bytes) noexcept;
void release_large(void* block) noexcept;
// Gives the system back the regions that hold no block, until no more than so many bytes of them are left.
void release_idle_regions(size_t kept_bytes) noexcept;

}  // namespace tapelaws
