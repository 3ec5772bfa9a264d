// Keeps released blocks of a GPU's memory for the next array of about their size. All work is on one stream,
// so a block can be handed out again while kernels that use it are still queued.
#pragma once

#include <functional>
#include <unordered_map>

#include "../device.h"

namespace tapelaws::cuda {

class FreeLists {
 public:
  struct Block {
    Allocation memory;
    size_t bytes;
    Block** list;
    Block* next;
  };

  FreeLists(std::function<Allocation(size_t)> allocate, std::function<void(void*)> release)
      : allocate_(std::move(allocate)), release_(std::move(release)) {}

  bool has_idle(size_t bytes);
  Block* take(size_t bytes);
  void keep(Block* block) noexcept;

 private:
  Allocation fresh(size_t bytes);
  void release_idle() noexcept;

  const std::function<Allocation(size_t)> allocate_;
  const std::function<void(void*)> release_;
  std::unordered_map<size_t, Block*> lists_;
  size_t idle_bytes_ = 0, used_bytes_ = 0, most_used_bytes_ = 0;
};

}  // namespace tapelaws::cuda
