// Adafactor and Muon, in which an element's step depends on the whole tensor. All but the last pass is done
// ahead and in new memory, so a step that fails has still changed nothing.
#pragma once

#include "optim/step.h"

namespace tapelaws::optim {

// What is left for SGD's kernel to do.
struct Descent {
  Array direction;  // It stands for the gradient. If it is absent, nothing is left.
  Prescription prescription;
  Array buffers[kUpdateTensors - 1] = {};  // Those that are new already.
};

// `usual` is the optimizer's own prescription, which knows nothing of the tensors.
Descent descent_of(const Optimizer& optimizer, const Prescription& usual, const Member& member,
                   Array gradient);

}  // namespace tapelaws::optim
