// The backward pass.
#include "pullback.h"
#include "refusal.h"

namespace tapelaws {

void Tape::backward(NodeId output, Array cotangent) {
  if (cotangent) require_fit("gradient", cotangent, value(output));
  std::vector<Array> working(output + 1);
  working[output] = cotangent ? std::move(cotangent) : filled_like(value(output), 1);
  device.as_one_run([&] { push(working, output + 1, 0); });
  merge(working);
  Array::run_chain();
}

void Tape::sweep(std::vector<Array> working, NodeId count, NodeId floor) {
  if (working.size() > nodes_.size() || floor < 0 || floor > count || count > size()) {
    refuse("UnknownNode", "the sweep names nodes that are not on this tape of ", size());
  }
  working.resize(size());
  for (NodeId id = 0; id < size(); ++id) {
    if (working[id]) require_fit("gradient", working[id], value(id));
  }
  device.as_one_run([&] { push(working, count, floor); });
  merge(working);
}

void Tape::push(std::vector<Array>& working, NodeId count, NodeId floor) {
  constexpr NodeId kAhead = 8;
  if (is_spent_) {
    refuse("InvalidArgument",
           "a backward pass has freed what this call of the model had saved: add its losses up before it, or "
           "call the model again");
  }
  is_spent_ = sweeps_once;
  Remade remade;
  for (NodeId id = count - 1; id >= floor; --id) {
    if (id >= kAhead) value(id - kAhead).prefetch();
    if (!remade.empty()) remade.erase(id);
    if (working[id] && !is_source(id)) {
      Pullback pullback(*this, id, working, remade);
      nodes_[id].recorded.vjp(pullback);
    }
    if (sweeps_once) spend(id);
  }
}

// Every sum is made before any slot is replaced, so running out of memory here changes nothing.
void Tape::merge(std::vector<Array>& working) {
  const NodeId reach = working.size();
  std::unordered_map<Parameter*, Array> parameter_grads;
  for (auto binding = bindings_.rbegin(); binding != bindings_.rend(); ++binding) {
    const NodeId id = binding->source;
    if (id >= reach || !working[id] || nodes_[id].constant) continue;
    Parameter& parameter = *binding->parameter;
    Array& grad = parameter_grads.try_emplace(&parameter, parameter.grad).first->second;
    Device& home = parameter.value.device();
    grad = accumulated(grad.on(home), working[id].on(home));
  }
  for (NodeId id = 0; id < reach; ++id) {
    if (!working[id]) continue;
    const Node& node = nodes_[id];
    working[id] = node.held && !node.constant ? accumulated(node.grad, std::move(working[id])) : Array();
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
