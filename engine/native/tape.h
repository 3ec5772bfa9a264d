// The tape: nodes in the order they were recorded, and the sweep that pushes gradients back through them.
// Nodes name each other by position, so nothing here recurses, and neither does freeing a tape.
//
// A node keeps its value only while someone holds it or a VJP reads it, and its gradient only while it is
// held.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "op.h"
#include "parameter.h"

namespace tapelaws {

using NodeId = Index;

class Tape {
 public:
  // A plan computes nothing. It only lists its nodes, for a composite to record on tapes of its own.
  Tape(Device& device, Profile profile, bool is_plan = false)
      : device(device), profile(profile), is_plan_(is_plan) {}

  // Takes back the nodes recorded during its life, unless `keep` is called.
  class Draft {
   public:
    explicit Draft(Tape& tape) : tape_(tape), size_(tape.size()) {}
    ~Draft() { tape_.truncate(size_); }
    NodeId keep(NodeId last) {
      size_ = tape_.size();
      return last;
    }

   private:
    Tape& tape_;
    NodeId size_;
  };

  struct Operands {
    Operands() = default;
    Operands(const NodeId* first, size_t count) : first(first), count(count) {}
    const NodeId* begin() const { return first; }
    const NodeId* end() const { return first + count; }
    const NodeId* first = nullptr;
    size_t count = 0;
  };

  // What a replay takes in place of what was recorded.
  struct Changes {
    std::unordered_map<NodeId, Array> values;
    std::unordered_map<NodeId, Integers> indices;
  };

  Device& device;
  const Profile profile;
  // As in PyTorch, a sweep then frees each value as it passes, and so there can be only one.
  bool sweeps_once = false;

  NodeId size() const { return nodes_.size(); }
  const Array& value(NodeId id) const { return nodes_[id].recorded.value; }
  const Array& grad(NodeId id) const { return nodes_[id].grad; }
  bool is_source(NodeId id) const { return !nodes_[id].op; }
  bool is_constant(NodeId id) const { return nodes_[id].constant; }
  bool takes_indices(NodeId id) const { return indices_.count(id); }

  void hold(NodeId id) noexcept { nodes_[id].held = true; }
  void let_go(NodeId id) noexcept { nodes_[id].held = false; }
  // Frees what nobody can ask for, of a node that is not held and will have no more consumers.
  void prune(NodeId id) noexcept;

  NodeId source(Array value, bool constant) { return append({std::move(value)}, {}, {}, constant); }
  NodeId source(std::shared_ptr<Parameter> parameter, bool constant);
  // Its operand's value, as a constant.
  NodeId detached(NodeId id);
  NodeId record(Op op, Operands operands, std::optional<Integers> indices = {});

  // An empty cotangent means ones.
  void backward(NodeId output, Array cotangent);
  // `working` holds the starting slots. Only the nodes from `floor` to `count - 1` send.
  void sweep(std::vector<Array> working, NodeId count, NodeId floor);
  void zero_grad();
  // Works out every value again, from the parameters as they are now, and empties the gradients.
  void replay(Changes changes);

 private:
  friend class Composite;
  friend class Pullback;

  struct Node {
    Recorded recorded;
    Op op;
    Array grad;
    size_t first_operand;
    bool constant, held = false, read_by_a_vjp = false;
    mutable bool stays = false;  // Other values may be made again from it.
  };

  struct Binding {
    NodeId source;
    std::shared_ptr<Parameter> parameter;
  };

  Operands operands_of(NodeId id) const;
  // Also says whether all of them are constants.
  bool require_one_dtype(Operands operands) const;
  NodeId append(Recorded recorded, Op op, Operands operands, bool constant);
  void mark_what_is_read(NodeId id);
  bool can_be_remade(NodeId id, int most_steps) const noexcept;
  const Array& remade(NodeId id, std::unordered_map<NodeId, Array>& known) const;
  void spend(NodeId id) noexcept;
  void prune_value(NodeId id, Array& value) const noexcept;
  void truncate(NodeId size) noexcept;
  void push(std::vector<Array>& working, NodeId count, NodeId floor);
  void merge(std::vector<Array>& working);
  void require_fitting(const Changes& changes) const;
  void evaluate(std::vector<Recorded>& next, const std::unordered_map<NodeId, Integers>& indices);

  const bool is_plan_;
  bool is_spent_ = false;
  std::vector<Node> nodes_;
  std::vector<NodeId> operands_;
  std::vector<Binding> bindings_;
  std::unordered_map<NodeId, Integers> indices_;
  // Kept between calls, so that recording a node allocates no list.
  std::vector<const Array*> operand_values_;
};

}  // namespace tapelaws
