// How a reduction starts, and how it takes in a term. Both work on elements and on vectors of them.
#pragma once

#include "elementary.h"

namespace tapelaws {

struct Plus {
  template <class T>
  TAPELAWS_INLINE T start() {
    return 0;
  }
  template <class Value>
  TAPELAWS_INLINE Value of(Value held, Value term) {
    return held + term;
  }
};

struct Greatest {
  template <class T>
  TAPELAWS_INLINE T start() {
    return T(double_of(kInfinityWord | kSignBit));
  }
  // The sum keeps a NaN, and puts +0.0 above -0.0.
  template <class Value>
  TAPELAWS_INLINE Value of(Value held, Value term) {
    const Value settled = held == term ? (held == 0 ? held + term : held) : held + term;
    return held > term ? held : (term > held ? term : settled);
  }
};

}  // namespace tapelaws
