#include "host_memory.h"

#include <cstdint>
#include <cstdlib>

#include "large_blocks.h"
#include "refusal.h"

namespace tapelaws {
namespace {

constexpr size_t kMaxCachedBytes = size_t(512) << 20;
constexpr size_t kUnit = 16;
constexpr size_t kAlignedFrom = 1024;
constexpr size_t kLargeFrom = size_t(128) << 10;
constexpr int kStepsPerDoubling = 8;

// AddressSanitizer sees past the end of a block, or into a freed one, only if each comes from malloc.
#ifdef TAPELAWS_SANITIZE
constexpr bool kReusesBlocks = false;
#else
constexpr bool kReusesBlocks = true;
#endif

struct FreeBlock {
  FreeBlock* next;
  size_t bytes;
};

FreeBlock* free_blocks[64 * kStepsPerDoubling];
size_t cached_bytes;

struct SizeClass {
  int index;
  size_t bytes;
};

// Whole units, rounded up to four significant bits, so at most an eighth is wasted.
SizeClass class_of(size_t bytes) {
  const size_t units_less_one = (bytes - 1) / kUnit;
  const int shift = 60 - __builtin_clzll(units_less_one | kStepsPerDoubling);
  const size_t top = units_less_one >> shift;
  return {shift * kStepsPerDoubling + int(top), ((top + 1) << shift) * kUnit};
}

// malloc is much quicker than aligned_alloc, so align here and keep its pointer just below the block.
void* from_system(size_t bytes) {
  if (bytes < kAlignedFrom) return std::malloc(bytes);
  char* raw = static_cast<char*>(std::malloc(bytes + kCacheLine));
  if (!raw) return nullptr;
  char* block = raw + kCacheLine - reinterpret_cast<uintptr_t>(raw) % kCacheLine;
  reinterpret_cast<void**>(block)[-1] = raw;
  return block;
}

void to_system(void* block, size_t bytes) {
  std::free(bytes < kAlignedFrom ? block : static_cast<void**>(block)[-1]);
}

void empty_cache() {
  for (FreeBlock*& head : free_blocks) {
    while (FreeBlock* block = head) {
      head = block->next;
      to_system(block, block->bytes);
    }
  }
  cached_bytes = 0;
}

void* allocate(size_t bytes) {
  if (!kReusesBlocks) return std::malloc(bytes);
  if (bytes >= kLargeFrom) return allocate_large(bytes);
  const SizeClass size = class_of(bytes);
  FreeBlock* block = free_blocks[size.index];
  if (!block) return from_system(size.bytes);
  free_blocks[size.index] = block->next;
  cached_bytes -= size.bytes;
  return block;
}

}  // namespace

void* host_allocate(size_t bytes) {
  if (void* block = allocate(bytes)) return block;
  empty_cache();
  release_idle_regions(0);
  if (void* block = allocate(bytes)) return block;
  refuse("OutOfMemory", "cannot allocate ", bytes, " bytes");
}

void host_release(void* block, size_t bytes) noexcept {
  if (!kReusesBlocks) return std::free(block);
  if (bytes >= kLargeFrom) return release_large(block);
  const SizeClass size = class_of(bytes);
  // Start afresh when full, or sizes that are no longer in use would hold the cache for ever.
  if (cached_bytes + size.bytes > kMaxCachedBytes) empty_cache();
  free_blocks[size.index] = new (block) FreeBlock{free_blocks[size.index], size.bytes};
  cached_bytes += size.bytes;
}

}  // namespace tapelaws
