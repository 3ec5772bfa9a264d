// What a VJP sees of the sweep while its node is visited.
#pragma once

#include <stdexcept>

#include "primitives.h"
#include "tape.h"

namespace tapelaws {

// Values that a sweep has had to make again. Each is dropped once the sweep reaches its node.
using Remade = std::unordered_map<NodeId, Array>;

class Pullback {
 public:
  Pullback(const Tape& tape, NodeId id, std::vector<Array>& working, Remade& remade)
      : profile(tape.profile),
        gradient(tape.nodes_[id].held ? Array(working[id]) : std::move(working[id])),
        tape_(tape),
        id_(id),
        operands_(tape.operands_.data() + tape.nodes_[id].first_operand),
        working_(working),
        remade_(remade) {}

  const Profile profile;
  // A VJP may move it away or overwrite it, at its last use.
  Array gradient;

  bool takes_gradient(int position) const { return !tape_.is_constant(operands_[position]); }
  const Shape& shape(int position) const { return tape_.value(operands_[position]).shape(); }
  const Array& operand(int position) const { return declared(operands_[position]); }
  const Array& result() const { return declared(id_); }

  // A map that is the last use of the gradient.
  Array last_map(Map map, std::initializer_list<Input> inputs, double scalar = 0) const {
    Array out = reused(gradient);
    map_into(out, map, inputs, scalar);
    return out;
  }

  // Delivers what `make` gives, summed to the operand's shape. For a constant, `make` is not even called.
  template <class Make>
  void send(int position, Make make) {
    if (!takes_gradient(position)) return;
    Array& slot = working_[operands_[position]];
    Array contribution = make();
    if (contribution.shape() != shape(position))
      contribution = sum_to(profile, contribution, shape(position));
    slot = slot ? accumulated(std::move(slot), std::move(contribution)) : std::move(contribution);
  }

  // Joins a contribution to what the operand already holds, in the pass that makes it. `join` is given
  // where the sum goes, and what is held.
  template <class Join>
  void send_onto(int position, Join join) {
    if (!takes_gradient(position)) return;
    Array& slot = working_[operands_[position]];
    Array sum = reused(slot);
    join(sum, slot);
    slot = std::move(sum);
  }

  // Sends the gradient times another operand.
  void send_product(int position, int factor) {
    if (const Array& slot = working_[operands_[position]]; slot && slot.shape() == gradient.shape()) {
      send_onto(position, [&](const Array& sum, const Array& held) {
        map_into(sum, Map::add_product, {held, gradient, operand(factor)});
      });
    } else {
      send(position, [&] { return map(Map::mul, gradient.shape(), {gradient, operand(factor)}); });
    }
  }

 private:
  // Checked even where the value happens to be there, so that every law tests each op's `reads`.
  const Array& declared(NodeId id) const {
    if (!tape_.nodes_[id].read_by_a_vjp)
      throw std::logic_error("a VJP reads a value that its op does not list");
    return tape_.remade(id, remade_);
  }

  const Tape& tape_;
  const NodeId id_;
  const NodeId* operands_;
  std::vector<Array>& working_;
  Remade& remade_;
};

}  // namespace tapelaws
