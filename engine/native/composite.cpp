#include "composite.h"

#include "pullback.h"

namespace tapelaws {
namespace {

constexpr NodeId kUnused = -1;

}  // namespace

Composite::Composite(int arity, Program body, std::optional<Program> derivative, std::vector<int> targets)
    : arity_(arity),
      body_(std::move(body)),
      derivative_(std::move(derivative)),
      targets_(std::move(targets)) {
  for (size_t k = 0; k < targets_.size(); ++k) {
    const std::vector<NodeId> last_use = last_uses(*derivative_->plan, {derivative_->outputs[k]});
    for (int value = kResult; value < arity_; ++value) {
      if (last_use[kFirstOperand + value] != kUnused) reads_.push_back({targets_[k], value});
    }
  }
}

std::vector<NodeId> Composite::last_uses(const Tape& plan, const std::vector<NodeId>& outputs) {
  std::vector<NodeId> last_use(plan.size(), kUnused);
  for (NodeId output : outputs) last_use[output] = plan.size();
  for (NodeId id = plan.size() - 1; id >= 0; --id) {
    if (last_use[id] == kUnused) continue;
    for (NodeId operand : plan.operands_of(id)) last_use[operand] = std::max(last_use[operand], id);
  }
  return last_use;
}

void Composite::play(const Tape& plan, const std::vector<NodeId>& outputs, Tape& tape) {
  const std::vector<NodeId> last_use = last_uses(plan, outputs);
  for (NodeId id = tape.size(); id < plan.size(); ++id) {
    if (plan.is_source(id) || last_use[id] == kUnused) {
      tape.source(plan.value(id), true);  // An unused node only keeps its place.
      continue;
    }
    std::optional<Integers> indices;
    if (plan.takes_indices(id)) indices = plan.indices_.at(id);
    tape.record(plan.nodes_[id].op, plan.operands_of(id), std::move(indices));
    for (NodeId operand : plan.operands_of(id)) {
      if (last_use[operand] == id) tape.prune(operand);
    }
  }
}

Recorded Composite::record(const Call& call, const std::vector<bool>& constant) const {
  const auto body = std::make_shared<Tape>(call[0].device(), call.profile);
  for (int k = 0; k < arity_; ++k) body->source(call[k], derivative_ || constant[k]);
  play(*body_.plan, body_.outputs, *body);
  Array value = body->value(body_.outputs[0]);
  if (derivative_) return {std::move(value), [this](Pullback& p) { send_derivative(p); }, &reads_};
  body->prune(body_.outputs[0]);
  return {std::move(value), [this, body](Pullback& p) { sweep(*body, p); }};
}

void Composite::sweep(Tape& body, Pullback& p) const {
  std::vector<Array> working(body.size());
  working[body_.outputs[0]] = std::move(p.gradient);
  body.push(working, body.size(), 0);
  for (int k = 0; k < arity_; ++k) {
    if (working[k]) p.send(k, [&] { return std::move(working[k]); });
  }
}

void Composite::send_derivative(Pullback& p) const {
  std::vector<NodeId> wanted;
  for (size_t k = 0; k < targets_.size(); ++k) {
    if (p.takes_gradient(targets_[k])) wanted.push_back(derivative_->outputs[k]);
  }
  if (wanted.empty()) return;
  const std::vector<NodeId> last_use = last_uses(*derivative_->plan, wanted);
  Tape tape(p.gradient.device(), p.profile);
  tape.source(p.gradient, true);
  for (int value = kResult; value < arity_; ++value) {
    const bool is_read = last_use[kFirstOperand + value] != kUnused;
    tape.source(!is_read ? Array() : value == kResult ? p.result() : p.operand(value), true);
  }
  play(*derivative_->plan, wanted, tape);
  for (size_t k = 0; k < targets_.size(); ++k) {
    p.send(targets_[k], [&] { return tape.value(derivative_->outputs[k]); });
  }
}

}  // namespace tapelaws
