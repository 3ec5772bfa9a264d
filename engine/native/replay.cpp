// Running a recorded tape again, on other inputs.
#include "refusal.h"
#include "tape.h"

namespace tapelaws {

void Tape::require_fitting(const Changes& changes) const {
  for (const auto& [id, array] : changes.values) require_fit("value", array, value(id));
  for (const auto& [id, indices] : changes.indices) {
    if (indices.size() != indices_.at(id).size()) {
      refuse("ShapeMismatch", indices.size(), " indices cannot replace ", indices_.at(id).size());
    }
  }
}

// `next` comes with the values of the sources that change.
void Tape::evaluate(std::vector<Recorded>& next, const std::unordered_map<NodeId, Integers>& indices) {
  std::vector<NodeId> last_consumer(size());
  for (NodeId id = 0; id < size(); ++id) {
    for (NodeId operand : operands_of(id)) last_consumer[operand] = id;
  }
  for (NodeId id = 0; id < size(); ++id) {
    if (is_source(id)) {
      if (!next[id].value) next[id].value = value(id);
      continue;
    }
    operand_values_.clear();
    for (NodeId operand : operands_of(id)) operand_values_.push_back(&next[operand].value);
    const auto its = indices.find(id);
    next[id] = nodes_[id].op({profile, operand_values_, its == indices.end() ? nullptr : &its->second});
    for (NodeId operand : operands_of(id)) {
      if (last_consumer[operand] == id) prune_value(operand, next[operand].value);
    }
    if (last_consumer[id] == 0) prune_value(id, next[id].value);
  }
}

// The new values are made beside the old ones, so an error on the way changes nothing.
void Tape::replay(Changes changes) {
  require_fitting(changes);
  std::vector<Recorded> next(size());
  for (const auto& [id, parameter] : bindings_) {
    if (changes.values.count(id)) {
      refuse("InvalidArgument", "this tensor takes its value from a Parameter; set the parameter's value");
    }
    parameter->move_to(device);
    next[id].value = parameter->value;
  }
  for (auto& [id, array] : changes.values) next[id].value = std::move(array);
  for (const auto& [id, indices] : indices_) changes.indices.try_emplace(id, indices);

  device.as_one_run([&] { evaluate(next, changes.indices); });

  for (NodeId id = 0; id < size(); ++id) std::swap(nodes_[id].recorded, next[id]);
  indices_ = std::move(changes.indices);
  zero_grad();
}

}  // namespace tapelaws
