// An op that is made of other ops, and has no kernel of its own. It is one node, with a tape inside.
#pragma once

#include "tape.h"

namespace tapelaws {

class Composite {
 public:
  // A function as the nodes of a plan, whose first nodes stand for its inputs.
  struct Program {
    std::shared_ptr<const Tape> plan;
    std::vector<NodeId> outputs;
  };

  // A derivative's inputs are the gradient, the value and the operands, and each of its outputs is sent to
  // the operand at that place in `targets`. Without one, the VJP is a sweep through the body.
  Composite(int arity, Program body, std::optional<Program> derivative, std::vector<int> targets);

  // This object must outlive what it records.
  Recorded record(const Call& call, const std::vector<bool>& constant) const;

 private:
  static constexpr int kFirstOperand = 2;

  // For each node of a plan, the last node that reads it on the way to `outputs`.
  static std::vector<NodeId> last_uses(const Tape& plan, const std::vector<NodeId>& outputs);
  // Records the rest of the plan on a tape that has its inputs.
  static void play(const Tape& plan, const std::vector<NodeId>& outputs, Tape& tape);
  void sweep(Tape& body, Pullback& p) const;
  void send_derivative(Pullback& p) const;

  const int arity_;
  const Program body_;
  const std::optional<Program> derivative_;
  const std::vector<int> targets_;
  Reads reads_;
};

}  // namespace tapelaws
