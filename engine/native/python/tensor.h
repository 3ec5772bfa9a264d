// A node as Python holds it.
#pragma once

#include "../tape.h"
#include "python/bindings.h"

namespace tapelaws::python {

struct Tensor {
  std::shared_ptr<Tape> tape;
  NodeId id;
};

void bind_tensor(nb::module_& module);

}  // namespace tapelaws::python
