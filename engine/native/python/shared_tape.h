// A tape that Python threads may share.
#pragma once

#include <thread>

#include "../tape.h"
#include "float_mode.h"
#include "python/bindings.h"
#include "refusal.h"

namespace tapelaws::python {

struct SharedTape : Tape {
  using Tape::Tape;
  bool is_in_use() const { return user != std::thread::id(); }
  std::thread::id user;
};

// Held around every change to a tape. The GIL is not enough: conversions and GPU drivers run Python code.
class Use {
 public:
  explicit Use(SharedTape& tape) : tape_(tape) {
    const std::thread::id me = std::this_thread::get_id();
    if (tape.user == me) refuse("Unavailable", "a tape cannot be used from inside one of its own calls");
    while (tape.is_in_use()) {
      const nb::gil_scoped_release let_the_user_finish;
      std::this_thread::yield();
    }
    tape.user = me;
  }
  ~Use() { tape_.user = {}; }

 private:
  SharedTape& tape_;
  IeeeMode mode_;
};

}  // namespace tapelaws::python
