#include "large_blocks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <new>

#include "host_memory.h"

namespace tapelaws {
namespace {

constexpr size_t kPage = 4096, kHugePage = size_t(2) << 20;
constexpr size_t kRegionBytes = size_t(64) << 20;
constexpr size_t kMaxIdleBytes = size_t(512) << 20;
// Blocks that start at one offset in a page would compete for the same sets of the caches.
constexpr size_t kStagger = 17 * kCacheLine;

struct Region;

// Starts each hole and each block.
struct alignas(kCacheLine) Span {
  size_t bytes;
  Region* region;
  Span* next_hole;

  Span* after(size_t offset) { return reinterpret_cast<Span*>(reinterpret_cast<char*>(this) + offset); }
};

struct alignas(kCacheLine) Region {
  size_t bytes, usable_bytes;
  Region* newer;
  Span* holes;  // In order of address.

  bool is_idle() const { return holes && holes->bytes == usable_bytes; }
};

Region* oldest_region;

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// The first hole that fits, which leaves the later pages untouched for as long as possible.
Span* cut(Region& region, size_t bytes) {
  for (Span** link = &region.holes; Span* hole = *link; link = &hole->next_hole) {
    if (hole->bytes < bytes) continue;
    *link = hole->bytes == bytes ? hole->next_hole
                                 : new (hole->after(bytes))
                                       Span{hole->bytes - bytes, &region, hole->next_hole};
    hole->bytes = bytes;
    return hole;
  }
  return nullptr;
}

Region* new_region(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  static unsigned turn = 0;
  const size_t start = sizeof(Region) + turn++ * kStagger % kPage;
  Region* region = new (memory) Region{bytes, bytes - start, nullptr, nullptr};
  region->holes = new (static_cast<char*>(memory) + start) Span{region->usable_bytes, region, nullptr};
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return region;
}

// A large model's next step will need about as much again as its weights and their state hold now.
size_t busy_bytes() {
  size_t total = 0;
  for (Region* region = oldest_region; region; region = region->newer)
    total += region->is_idle() ? 0 : region->bytes;
  return total;
}

void merge_with_next(Span& hole) {
  if (hole.after(hole.bytes) != hole.next_hole) return;
  hole.bytes += hole.next_hole->bytes;
  hole.next_hole = hole.next_hole->next_hole;
}

// Only whole pages of the system's own size, which is 16 KiB on Apple's processors, may be discarded.
void discard_pages(void* start, size_t bytes) {
#ifdef __APPLE__
  constexpr int kDiscard = MADV_FREE;  // There, MADV_DONTNEED keeps the contents.
#else
  constexpr int kDiscard = MADV_DONTNEED;
#endif
  const size_t page = sysconf(_SC_PAGESIZE), skipped = -reinterpret_cast<uintptr_t>(start) % page;
  madvise(static_cast<char*>(start) + skipped, (bytes - skipped) / page * page, kDiscard);
}

}  // namespace

void* allocate_large(size_t wanted) noexcept {
  const size_t bytes = rounded_up(wanted + sizeof(Span) - kStagger, kPage) + kStagger;
  for (Region* region = oldest_region; region; region = region->newer) {
    if (Span* block = cut(*region, bytes)) return block + 1;
  }
  release_idle_regions(0);  // They are all too small.
  Region** last = &oldest_region;
  while (*last) last = &(*last)->newer;
  const size_t least = rounded_up(bytes + sizeof(Region) + kPage, kPage);
  *last = new_region(rounded_up(std::max(least, kRegionBytes), kHugePage));
  if (!*last) *last = new_region(least);
  return *last ? cut(**last, bytes) + 1 : nullptr;
}

void release_large(void* block) noexcept {
  Span* const freed = static_cast<Span*>(block) - 1;
  Region& region = *freed->region;
  // A small neighbour may keep the region for ever.
  if (freed->bytes > kMaxIdleBytes) discard_pages(block, freed->bytes - sizeof(Span));
  Span *before = nullptr, **link = &region.holes;
  for (; *link && *link < freed; link = &before->next_hole) before = *link;
  freed->next_hole = *link;
  *link = freed;
  merge_with_next(*freed);
  if (before) merge_with_next(*before);
  if (region.is_idle()) release_idle_regions(std::max(kMaxIdleBytes, busy_bytes()));
}

void release_idle_regions(size_t kept_bytes) noexcept {
  for (Region** link = &oldest_region; Region* region = *link;) {
    if (region->is_idle() && region->bytes > kept_bytes) {
      *link = region->newer;
      munmap(region, region->bytes);
    } else {
      kept_bytes -= region->is_idle() ? region->bytes : 0;
      link = &region->newer;
    }
  }
}

}  // namespace tapelaws
