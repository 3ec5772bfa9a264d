#include "optim/step.h"

#include "kernels/elementary.h"
#include "kernels/walk.h"
#include "optim/whole_tensors.h"
#include "primitives.h"

namespace tapelaws::optim {
namespace {

Array& tensor_of(Member& member, int tensor) {
  return tensor ? member.buffers[tensor - 1] : member.parameter->value;
}

}  // namespace

void prefetch_ahead(const std::vector<std::shared_ptr<Member>>& members, size_t position) {
  constexpr size_t kLead = 4;
  if (position + 3 * kLead >= members.size()) return;
  const Member& farthest = *members[position + 3 * kLead];
  __builtin_prefetch(&farthest);
  __builtin_prefetch(std::end(farthest.buffers) - 1);
  __builtin_prefetch(members[position + 2 * kLead]->parameter.get());
  const Member& nearest = *members[position + kLead];
  nearest.parameter->value.prefetch();
  nearest.parameter->grad.prefetch();
  for (const Array& buffer : nearest.buffers) buffer.prefetch();
}

Step::Batch& Step::batch_for(Device& device, Dtype dtype, UpdateKernel kernel) {
  for (Batch& batch : batches_) {
    if (batch.device == &device && batch.dtype == dtype && batch.kernel == kernel) return batch;
  }
  batches_.push_back({&device, dtype, kernel});
  batches_.back().items.reserve(changes_.capacity());
  return batches_.back();
}

const Prescription& Step::prescription_for(const Optimizer& optimizer, Progress progress, double lr) {
  if (&optimizer != last_optimizer_ || progress.steps != last_steps_ || word_of(lr) != word_of(last_lr_)) {
    last_prescription_ = optimizer.prescribe(progress, lr);
    last_optimizer_ = &optimizer;
    last_steps_ = progress.steps;
    last_lr_ = lr;
  }
  return last_prescription_;
}

void Step::add(const Optimizer& optimizer, std::shared_ptr<Member> member, Progress before,
               const Array& gradient, double lr) {
  require_fit("gradient", gradient, member->parameter->value);
  const Prescription& prescription = prescription_for(optimizer, before, lr);
  Device& device = member->parameter->value.device();
  Change& change = changes_.emplace_back(Change{std::move(member), prescription.after, gradient.on(device)});
  if (optimizer.kind != Kind::adafactor && optimizer.kind != Kind::muon)
    return enlist(optimizer, change, prescription);
  Descent descent = descent_of(optimizer, prescription, *change.member, change.gradient);
  change.gradient = std::move(descent.direction);
  std::move(std::begin(descent.buffers), std::end(descent.buffers), change.out + 1);
  if (change.gradient) enlist(optimizer, change, descent.prescription);
}

void Step::enlist(const Optimizer& optimizer, Change& change, const Prescription& prescription) {
  Device& device = change.gradient.device();
  const Array& like = change.gradient;
  UpdateItem item{{}, {}, like.data(), like.elements(), 0, prescription.flags, prescription.scalars};
  for (int tensor = 0; tensor < kUpdateTensors; ++tensor) {
    if (!optimizer.writes(tensor)) continue;
    const Array& held = tensor_of(*change.member, tensor);
    // A tape or a NumPy view may still hold the old elements. Then the same single pass writes new ones.
    const bool in_place = held && held.is_sole_reference();
    change.in[tensor] = Array(held).on(device);
    change.out[tensor] = in_place ? change.in[tensor] : like.sibling(like.shape());
    item.in[tensor] = change.in[tensor] ? change.in[tensor].data() : nullptr;
    item.out[tensor] = change.out[tensor].data();
  }
  if (item.elements == 0) return;
  Batch& batch = batch_for(device, like.dtype(), optimizer.kernel());
  item.first_chunk = batch.chunks;
  batch.chunks += pieces(item.elements, kChunk);
  batch.elements += item.elements;
  batch.items.push_back(item);
}

void Step::commit() {
  for (Batch& batch : batches_) {
    if (!batch.device->is_host) batch.table = table_on(*batch.device, batch.items);
  }
  for (const Batch& batch : batches_) {
    const auto* items = batch.table ? static_cast<const UpdateItem*>(batch.table.data()) : batch.items.data();
    batch.device->update(batch.kernel, batch.dtype, {nullptr, items, Index(batch.items.size()), batch.chunks},
                         batch.elements);
  }
  for (Change& change : changes_) {
    change.member->progress = change.progress;
    for (int tensor = 0; tensor < kUpdateTensors; ++tensor) {
      if (change.out[tensor]) tensor_of(*change.member, tensor) = std::move(change.out[tensor]);
    }
  }
  for (auto& [member, after] : counts_) member->progress = after;
}

}  // namespace tapelaws::optim
