// Recording, and freeing what a node no longer needs.
#include "tape.h"

#include <algorithm>

#include "refusal.h"

namespace tapelaws {
namespace {

// A smaller value takes hardly more room than its shape.
constexpr size_t kLeastBytesToPrune = 128;
// A value is made again through at most so many ops in a row.
constexpr int kMostStepsToRemake = 6;

void drop_elements(Array& value) noexcept {
  try {
    value = value.without_elements();
  } catch (const Refusal&) {
    // There is no memory even for a shape, so the value stays.
  }
}

}  // namespace

NodeId Tape::source(std::shared_ptr<Parameter> parameter, bool constant) {
  parameter->move_to(device);
  Draft draft(*this);
  const NodeId id = source(parameter->value, constant);
  bindings_.push_back({id, std::move(parameter)});
  return draft.keep(id);
}

NodeId Tape::record(Op op, Operands operands, std::optional<Integers> indices) {
  const bool constant = require_one_dtype(operands);
  operand_values_.clear();
  for (NodeId id : operands) operand_values_.push_back(&value(id));
  Recorded recorded = is_plan_ ? Recorded{*operand_values_[0]}
                               : op({profile, operand_values_, indices ? &*indices : nullptr});
  Draft draft(*this);
  const NodeId id = append(std::move(recorded), std::move(op), operands, constant);
  if (indices) indices_[id] = std::move(*indices);
  mark_what_is_read(id);
  return draft.keep(id);
}

NodeId Tape::detached(NodeId operand) {
  const NodeId id =
      record([](const Call& call) { return Recorded{call[0], [](Pullback&) {}}; }, {&operand, 1});
  nodes_[id].constant = true;
  return id;
}

Tape::Operands Tape::operands_of(NodeId id) const {
  const size_t first = nodes_[id].first_operand;
  return {operands_.data() + first,
          (id + 1 < size() ? nodes_[id + 1].first_operand : operands_.size()) - first};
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

NodeId Tape::append(Recorded recorded, Op op, Operands operands, bool constant) {
  nodes_.push_back({std::move(recorded), std::move(op), {}, operands_.size(), constant});
  for (NodeId id : operands) operands_.push_back(id);
  return size() - 1;
}

void Tape::mark_what_is_read(NodeId id) {
  const NodeId* operands = operands_of(id).first;
  for (const Read read : *nodes_[id].recorded.reads) {
    if (!is_constant(operands[read.operand]))
      nodes_[read.value == kResult ? id : operands[read.value]].read_by_a_vjp = true;
  }
}

void Tape::prune(NodeId id) noexcept {
  // Freeing GPU memory may run Python code, which may use this tape. So these two die last.
  const Array grad = std::move(nodes_[id].grad), value = nodes_[id].recorded.value;
  prune_value(id, nodes_[id].recorded.value);
}

bool Tape::can_be_remade(NodeId id, int most_steps) const noexcept {
  const auto can_be_had = [&](NodeId operand) {
    const Node& node = nodes_[operand];
    if (is_source(operand) || node.stays || can_be_remade(operand, most_steps - 1)) return true;
    return node.stays = node.read_by_a_vjp && node.recorded.value.has_elements();
  };
  const Operands operands = operands_of(id);
  return most_steps && nodes_[id].recorded.is_cheap &&
         std::all_of(operands.begin(), operands.end(), can_be_had);
}

const Array& Tape::remade(NodeId id, std::unordered_map<NodeId, Array>& known) const {
  if (value(id).has_elements()) return value(id);
  if (const auto found = known.find(id); found != known.end()) return found->second;
  std::vector<const Array*> values;
  for (NodeId operand : operands_of(id)) values.push_back(&remade(operand, known));
  return known[id] = nodes_[id].op({profile, values, nullptr}).value;
}

void Tape::spend(NodeId id) noexcept {
  Recorded& recorded = nodes_[id].recorded;
  recorded.vjp = {};
  if (!nodes_[id].held) drop_elements(recorded.value);
}

void Tape::prune_value(NodeId id, Array& value) const noexcept {
  const Node& node = nodes_[id];
  if (node.held || node.stays || is_source(id) || value.bytes() < kLeastBytesToPrune) return;
  if (node.read_by_a_vjp && !can_be_remade(id, kMostStepsToRemake)) {
    node.stays = true;
  } else {
    drop_elements(value);
  }
}

void Tape::truncate(NodeId kept) noexcept {
  if (kept == size()) return;
  for (NodeId id = kept; id < size(); ++id) indices_.erase(id);
  operands_.resize(nodes_[kept].first_operand);
  nodes_.erase(nodes_.begin() + kept, nodes_.end());
  while (!bindings_.empty() && bindings_.back().source >= kept) bindings_.pop_back();
}

}  // namespace tapelaws
