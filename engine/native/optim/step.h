// One optimizer step, over any number of optimizers. All that can fail happens before any element is written.
#pragma once

#include <memory>
#include <vector>

#include "../parameter.h"
#include "optim/optimizer.h"

namespace tapelaws::optim {

// A parameter, and what one optimizer keeps for it.
struct Member {
  std::shared_ptr<Parameter> parameter;
  size_t group;
  Progress progress;
  Array buffers[kUpdateTensors - 1];
};

// Brings the members that a loop at `position` will soon need into the cache, a link of each at a time.
// After a sweep none of them is there, and following their links would cost more than small updates do.
void prefetch_ahead(const std::vector<std::shared_ptr<Member>>& members, size_t position);

class Step {
 public:
  explicit Step(size_t most_members) { changes_.reserve(most_members); }
  // `before` is the member's own progress, or that which all of an optimizer's members share.
  void add(const Optimizer& optimizer, std::shared_ptr<Member> member, Progress before, const Array& gradient,
           double lr);
  // For a member that counts this step, whether it has a gradient or not.
  void count(std::shared_ptr<Member> member, Progress after) {
    counts_.emplace_back(std::move(member), after);
  }
  // One kernel runs for each device, dtype and kind of kernel that occurs.
  void commit();

 private:
  struct Batch {
    Device* device;
    Dtype dtype;
    UpdateKernel kernel;
    std::vector<UpdateItem> items = {};
    Index elements = 0, chunks = 0;
    Array table = {};
  };

  struct Change {
    std::shared_ptr<Member> member;
    Progress progress;
    Array gradient;
    Array in[kUpdateTensors] = {}, out[kUpdateTensors] = {};
  };

  void enlist(const Optimizer& optimizer, Change& change, const Prescription& prescription);
  Batch& batch_for(Device& device, Dtype dtype, UpdateKernel kernel);
  const Prescription& prescription_for(const Optimizer& optimizer, Progress progress, double lr);

  std::vector<Batch> batches_;
  std::vector<Change> changes_;
  std::vector<std::pair<std::shared_ptr<Member>, Progress>> counts_;
  // Neighbouring parameters nearly always share their scalars, which cost more than a small update.
  const Optimizer* last_optimizer_ = nullptr;
  Index last_steps_ = 0;
  double last_lr_ = 0;
  Prescription last_prescription_;
};

}  // namespace tapelaws::optim
