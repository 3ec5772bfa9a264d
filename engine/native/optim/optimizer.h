// An optimizer with its options, and the scalars that it gives a kernel for one step.
#pragma once

#include <array>
#include <optional>

#include "kernels/arguments.h"

namespace tapelaws::optim {

// X(name, its kernel, whose scalars it takes)
#define TAPELAWS_OPTIMIZERS(X)    \
  X(sgd, sgd, sgd)                \
  X(adam, adam, adam)             \
  X(adamw, adam, adam)            \
  X(rmsprop, rmsprop, rmsprop)    \
  X(adagrad, adagrad, adagrad)    \
  X(radam, adam, radam)           \
  X(nadam, adam, nadam)           \
  X(adadelta, adadelta, adadelta) \
  X(adamax, adamax, adamax)       \
  X(lion, lion, lion)             \
  X(adafactor, sgd, count)        \
  X(muon, sgd, count)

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

// The options of tapelaws.model.optimizers that need no translation. One that a kind lacks is zero or false.
// clang-format off
#define TAPELAWS_OPTIONS(X)                                                                                  \
  X(double, weight_decay) X(bool, decoupled_weight_decay) X(bool, decay_without_lr) X(bool, maximize)        \
  X(bool, shared_step_count) X(double, momentum) X(bool, nesterov) X(bool, momentum_after_lr)                \
  X(double, dampening) X(bool, dampen_first)                                                                 \
  X(bool, amsgrad) X(bool, maximum_of_corrected) X(bool, eps_before_correction) X(double, eps_root)          \
  X(double, alpha) X(bool, centered) X(bool, eps_inside_root) X(double, initial_scale)                       \
  X(double, lr_decay) X(double, initial_accumulator_value)                                                   \
  X(bool, eps_after_correction) X(double, threshold) X(double, momentum_decay) X(bool, momentum_schedule)    \
  X(double, rho) X(bool, eps_after_maximum)                                                                  \
  X(double, beta2_decay) X(double, d) X(bool, eps_added) X(bool, relative_step) X(bool, ignores_lr)          \
  X(bool, warmup_init) X(bool, scale_parameter) X(bool, scale_after_decay) X(bool, decay_with_step_size)     \
  X(bool, factor_longest_axes) X(Index, min_dim_size_to_factor)                                              \
  X(Index, ns_steps) X(bool, momentum_as_sum) X(bool, inputs_first)
// clang-format on

enum class ShapeFactor { original, match_rms_adamw, unscaled };

struct Optimizer {
  Kind kind;
#define X(Type, name) Type name = {};
  TAPELAWS_OPTIONS(X)
#undef X
  bool bias_correction = true;
  double beta1 = 0, beta2 = 0;
  // Adafactor has two, and its first may be left to the dtype.
  std::optional<double> eps = 0;
  double least_scale = 0;
  std::array<double, 3> ns_coefficients = {};
  ShapeFactor adjust_lr_fn = ShapeFactor::original;

  // What a decoupled decay multiplies the parameter by.
  double shrinking(double lr) const { return 1 - (decay_without_lr ? weight_decay : lr * weight_decay); }
  // What an average must be divided by, to undo its start at zero.
  double correction(double beta, Index step) const;
  UpdateKernel kernel() const;
  // Whether a step writes this one of the kUpdateTensors.
  bool writes(int tensor) const;
  Progress progress_after(Index steps) const;
  Prescription prescribe(Progress before, double lr) const;
};

}  // namespace tapelaws::optim
