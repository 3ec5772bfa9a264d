// A node as Python holds it.
#pragma once

#include "python/shared_tape.h"

namespace tapelaws::python {

struct Tensor {
  std::shared_ptr<SharedTape> tape;
  NodeId id;
};

void bind_tensor(nb::module_& module);

}  // namespace tapelaws::python
