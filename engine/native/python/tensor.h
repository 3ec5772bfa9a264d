// A node as Python holds it. A node has at most one of these, so once that is gone nobody can name it again.
#pragma once

#include "python/shared_tape.h"

namespace tapelaws::python {

struct Tensor {
  Tensor(std::shared_ptr<SharedTape> its_tape, NodeId id) : tape(std::move(its_tape)), id(id) {
    tape->hold(id);
  }
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() {
    if (!tape) return;
    tape->let_go(id);
    // A call that is under way may be looking at this node's shape.
    if (!tape->is_in_use()) tape->prune(id);
  }

  std::shared_ptr<SharedTape> tape;
  NodeId id;
};

void bind_tensor(nb::module_& module);

}  // namespace tapelaws::python
