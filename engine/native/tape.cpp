#include "tape.h"

#include <unordered_map>

#include "primitives.h"
#include "refusal.h"

namespace tapelaws {

NodeId Tape::known(NodeId id) const {
  if (id < 0 || id >= size())
    refuse("UnknownNode", "node ", id, " is not on this tape of ", size(), " nodes");
  return id;
}

NodeId Tape::leaf(std::shared_ptr<Parameter> parameter) {
  parameter->move_to(device);
  Draft draft(*this);
  const NodeId id = leaf(parameter->value);
  bindings_.push_back({id, std::move(parameter)});
  return draft.keep(id);
}

NodeId Tape::record_list(const std::function<Recorded(const std::vector<Array>&)>& op,
                         const std::vector<NodeId>& operands) {
  const Operands ids{operands.data(), operands.data() + operands.size()};
  const bool constant = require_one_dtype(ids);
  std::vector<Array> values;
  for (NodeId id : ids) values.push_back(value(id));
  return append(op(values), ids, constant);
}

bool Tape::require_one_dtype(Operands operands) const {
  const Dtype first = value(*operands.begin()).dtype();
  bool constant = true;
  for (NodeId id : operands) {
    if (value(id).dtype() != first) {
      refuse("DtypeMismatch", "one operand is ", name_of(first), " and another is ",
             name_of(value(id).dtype()), "; the arrays that they come from must have one dtype");
    }
    constant &= nodes_[id].constant;
  }
  return constant;
}

NodeId Tape::append(Recorded recorded, Operands operands, bool constant) {
  const size_t first_operand = operands_.size();
  for (NodeId id : operands) operands_.push_back(id);
  nodes_.push_back({std::move(recorded), {}, first_operand, constant});
  return size() - 1;
}

void Tape::truncate(NodeId kept) noexcept {
  if (kept == size()) return;
  operands_.resize(nodes_[kept].first_operand);
  nodes_.erase(nodes_.begin() + kept, nodes_.end());
  while (!bindings_.empty() && bindings_.back().leaf >= kept) bindings_.pop_back();
}

void Tape::backward(NodeId output, Array seed) {
  if (seed) require_fit("gradient", seed, value(output));
  std::vector<Array> working(output + 1);
  working[output] = seed ? std::move(seed) : filled_like(value(output), 1);
  push(working, output + 1, 0);
  merge(working);
}

void Tape::sweep(std::vector<Array> working, NodeId count, NodeId floor) {
  if (working.size() > nodes_.size() || floor < 0 || floor > count || count > size()) {
    refuse("UnknownNode", "the sweep names nodes that are not on this tape of ", size());
  }
  working.resize(size());
  for (NodeId id = 0; id < size(); ++id) {
    if (working[id]) require_fit("gradient", working[id], value(id));
  }
  push(working, count, floor);
  merge(working);
}

void Tape::push(std::vector<Array>& working, NodeId count, NodeId floor) {
  for (NodeId id = count - 1; id >= floor; --id) {
    if (!working[id] || !nodes_[id].recorded.vjp) continue;
    Pullback pullback(*this, id, working);
    nodes_[id].recorded.vjp(pullback);
  }
}

void Pullback::deliver(NodeId target, Array contribution) {
  Array fitted = sum_to(profile, std::move(contribution), tape_.value(target).shape());
  working_[target] = accumulated(std::move(working_[target]), std::move(fitted));
}

// Every sum is made before any slot is replaced, so running out of memory here changes nothing.
void Tape::merge(std::vector<Array>& working) {
  const NodeId reach = working.size();
  std::unordered_map<Parameter*, Array> parameter_grads;
  for (auto binding = bindings_.rbegin(); binding != bindings_.rend(); ++binding) {
    if (binding->leaf >= reach || !working[binding->leaf]) continue;
    Parameter& parameter = *binding->parameter;
    Array& grad = parameter_grads.try_emplace(&parameter, parameter.grad).first->second;
    Device& home = parameter.value.device();
    grad = accumulated(grad.on(home), working[binding->leaf].on(home));
  }
  for (NodeId id = 0; id < reach; ++id) {
    if (nodes_[id].constant) working[id] = {};
    if (working[id] && nodes_[id].grad) working[id] = accumulated(nodes_[id].grad, std::move(working[id]));
  }

  for (auto& [parameter, grad] : parameter_grads) parameter->grad = std::move(grad);
  for (NodeId id = 0; id < reach; ++id) {
    if (working[id]) nodes_[id].grad = std::move(working[id]);
  }
}

void Tape::zero_grad() {
  for (Node& node : nodes_) node.grad = {};
}

}  // namespace tapelaws
