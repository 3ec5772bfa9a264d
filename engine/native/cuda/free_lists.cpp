#include "cuda/free_lists.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "refusal.h"

namespace tapelaws::cuda {
namespace {

// At most a sixteenth more, beyond the smallest sizes.
size_t rounded_up(size_t bytes) {
  size_t unit = 512;
  while (unit * 32 < bytes) unit *= 2;
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

bool FreeLists::has_idle(size_t wanted) { return lists_[rounded_up(wanted)]; }

FreeLists::Block* FreeLists::take(size_t wanted) {
  const size_t bytes = rounded_up(wanted);
  Block*& list = lists_[bytes];
  Block* block = list;
  if (block) {
    list = block->next;
    idle_bytes_ -= bytes;
  } else {
    auto made = std::make_unique<Block>(Block{{}, bytes, &list, nullptr});
    made->memory = fresh(bytes);
    block = made.release();
  }
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_ += bytes);
  return block;
}

void FreeLists::keep(Block* block) noexcept {
  block->next = std::exchange(*block->list, block);
  used_bytes_ -= block->bytes;
  idle_bytes_ += block->bytes;
}

Allocation FreeLists::fresh(size_t bytes) {
  // Without this bound, a run whose shapes keep changing would fill the GPU with idle blocks.
  if (idle_bytes_ > most_used_bytes_) release_idle();
  try {
    return allocate_(bytes);
  } catch (const Refusal&) {
    if (idle_bytes_ == 0) throw;
  }
  release_idle();
  return allocate_(bytes);
}

void FreeLists::release_idle() noexcept {
  // Releasing runs Python code, and so perhaps other threads: empty the lists first.
  Block* idle = nullptr;
  for (auto& [bytes, list] : lists_) {
    while (Block* block = list) list = std::exchange(block->next, std::exchange(idle, block));
  }
  idle_bytes_ = 0;
  while (idle) {
    const std::unique_ptr<Block> block(std::exchange(idle, idle->next));
    release_(block->memory.owner);
  }
}

}  // namespace tapelaws::cuda
