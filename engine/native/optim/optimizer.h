// An optimizer with its options, and the scalars that it gives a kernel for one step.
#pragma once

#include "kernels/arguments.h"

namespace tapelaws::optim {

// X(name, its kernel, whose scalars it takes)
#define TAPELAWS_OPTIMIZERS(X) \
  X(sgd, sgd, sgd)             \
  X(adam, adam, adam)          \
  X(adamw, adam, adam)         \
  X(rmsprop, rmsprop, rmsprop) \
  X(adagrad, adagrad, adagrad) \
  X(radam, adam, radam)        \
  X(nadam, adam, nadam)

#define X(name, ...) name,
enum class Kind { TAPELAWS_OPTIMIZERS(X) };
#undef X

// How far one parameter has come.
struct Progress {
  Index steps = 0;
  double momentum_product = 1;  // NAdam's. It follows from `steps`.
};

struct Prescription {
  unsigned flags;
  Scalars<double> scalars;
  Progress after;
};

// The options are those of tapelaws.model.optimizers. One that a kind lacks keeps its value here.
struct Optimizer {
  Kind kind;
  double weight_decay = 0, momentum = 0, dampening = 0, eps = 0, alpha = 0, beta1 = 0, beta2 = 0;
  double lr_decay = 0, initial_accumulator_value = 0, momentum_decay = 0;
  bool maximize = false, decoupled_weight_decay = false, nesterov = false, dampen_first = false;
  bool amsgrad = false, bias_correction = true, maximum_of_corrected = false, eps_after_correction = false;
  bool centered = false, eps_inside_root = false, momentum_after_lr = false, momentum_schedule = false;

  UpdateKernel kernel() const;
  // Whether a step writes this one of the kUpdateTensors.
  bool writes(int tensor) const;
  Progress progress_after(Index steps) const;
  Prescription prescribe(Progress before, double lr) const;
};

}  // namespace tapelaws::optim
