// What the tape knows of an op.
#pragma once

#include <functional>
#include <vector>

#include "array.h"

namespace tapelaws {

using Integers = std::vector<Index>;
class Pullback;

// The values whose cells a VJP reads: its operands, by position, and its own.
enum Read : unsigned char { kFirst = 1, kSecond = 2, kThird = 4, kResult = 8 };

struct Recorded {
  Array value;
  std::function<void(Pullback&)> vjp = {};
  // What the contribution to each operand reads. The tape may free any other value.
  unsigned char reads[kMaxInputs] = {};
  // The op takes one pass over operands that its VJP keeps anyway, so it can be run again in place of
  // keeping its value.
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
