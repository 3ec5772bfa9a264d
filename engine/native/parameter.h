// A value and its gradient, which outlive tapes. Both are on one device.
#pragma once

#include "array.h"

namespace tapelaws {

struct Parameter {
  Array value;
  Array grad;

  void move_to(Device& device) {
    // Own references, since another Python thread may run while a GPU copies.
    const Array old_value = value, old_grad = grad;
    Array new_value = old_value.on(device), new_grad = old_grad.on(device);
    std::swap(value, new_value);
    std::swap(grad, new_grad);
  }
};

}  // namespace tapelaws
