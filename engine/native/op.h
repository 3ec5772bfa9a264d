// What the tape knows of an op.
#pragma once

#include <functional>
#include <vector>

#include "array.h"

namespace tapelaws {

using Integers = std::vector<Index>;
class Pullback;

// The contribution to one operand reads the elements of another value. Both are given by position.
struct Read {
  int operand, value;
};
using Reads = std::vector<Read>;
// In place of a position: the op's own value.
constexpr int kResult = -1;

inline const Reads kReadsNothing, kReadsOperand{{0, 0}}, kReadsResult{{0, kResult}},
    kEachReadsTheOther{{0, 1}, {1, 0}};

struct Recorded {
  Array value;
  std::function<void(Pullback&)> vjp = {};
  // It outlives the node. The tape may free any value that no VJP reads.
  const Reads* reads = &kReadsNothing;
  // The op takes one pass. If its operands can be had anyway, it is run again in place of keeping its value.
  bool is_cheap = false;
};

struct Call {
  Profile profile;
  const std::vector<const Array*>& operands;
  // The indices or targets, of an op that has them. They are not part of the op, since a replay may change
  // them.
  const Integers* indices;

  const Array& operator[](int position) const { return *operands[position]; }
};

using Op = std::function<Recorded(const Call&)>;

}  // namespace tapelaws
