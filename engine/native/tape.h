// The tape: nodes in the order they were recorded, and the sweep that pushes gradients back through them.
// Nodes name each other by position, so nothing here recurses, and neither does freeing a tape.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "array.h"
#include "parameter.h"

namespace tapelaws {

using NodeId = Index;
class Pullback;

// What an op gives the tape. Its VJP captures what it needs beside the operands' values and its own.
struct Recorded {
  Array value;
  std::function<void(Pullback&)> vjp = {};
};

class Tape {
 public:
  Tape(Device& device, Profile profile) : device(device), profile(profile) {}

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

  Device& device;
  const Profile profile;

  NodeId size() const { return nodes_.size(); }
  NodeId known(NodeId id) const;
  const Array& value(NodeId id) const { return nodes_[id].recorded.value; }
  const Array& grad(NodeId id) const { return nodes_[id].grad; }

  NodeId leaf(Array value) { return append({std::move(value)}, {}, false); }
  NodeId leaf(std::shared_ptr<Parameter> parameter);
  NodeId constant(Array value) { return append({std::move(value)}, {}, true); }

  // Records `op(profile, values of the operands...)`.
  template <class Op, class... Ids>
  NodeId record(Op op, Ids... operands) {
    const NodeId ids[] = {operands...};
    const bool constant = require_one_dtype({ids, std::end(ids)});
    return append(op(profile, value(operands)...), {ids, std::end(ids)}, constant);
  }

  // Records `op(a list of the values of the operands)`.
  NodeId record_list(const std::function<Recorded(const std::vector<Array>&)>& op,
                     const std::vector<NodeId>& operands);

  // An empty seed means ones.
  void backward(NodeId output, Array seed);
  // `working` holds the starting slots. Only the nodes from `floor` to `count - 1` send.
  void sweep(std::vector<Array> working, NodeId count, NodeId floor);
  void zero_grad();

 private:
  friend class Pullback;

  struct Node {
    Recorded recorded;
    Array grad;
    size_t first_operand;
    bool constant;
  };

  struct Binding {
    NodeId leaf;
    std::shared_ptr<Parameter> parameter;
  };

  struct Operands {
    const NodeId *first, *last;
    const NodeId* begin() const { return first; }
    const NodeId* end() const { return last; }
  };

  // Also says whether all of them are constants.
  bool require_one_dtype(Operands operands) const;
  NodeId append(Recorded recorded, Operands operands, bool constant);
  void truncate(NodeId size) noexcept;
  void push(std::vector<Array>& working, NodeId count, NodeId floor);
  void merge(std::vector<Array>& working);

  std::vector<Node> nodes_;
  std::vector<NodeId> operands_;
  std::vector<Binding> bindings_;
};

// What a VJP sees of the sweep while its node is visited.
class Pullback {
 public:
  Pullback(const Tape& tape, NodeId id, std::vector<Array>& working)
      : profile(tape.profile),
        gradient(working[id]),
        value(tape.value(id)),
        tape_(tape),
        operands_(tape.operands_.data() + tape.nodes_[id].first_operand),
        working_(working) {}

  const Profile profile;
  const Array& gradient;
  const Array& value;

  const Array& operand(int position) const { return tape_.value(operands_[position]); }

  // Delivers what `make` gives, summed to the operand's shape. For a constant, `make` is not even called.
  template <class Make>
  void send(int position, Make make) {
    if (!tape_.nodes_[operands_[position]].constant) deliver(operands_[position], make());
  }

 private:
  void deliver(NodeId target, Array contribution);

  const Tape& tape_;
  const NodeId* operands_;
  std::vector<Array>& working_;
};

}  // namespace tapelaws
