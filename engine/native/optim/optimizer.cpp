#include "optim/optimizer.h"

#include <cmath>

#include "optim/host_math.h"
#include "refusal.h"

namespace tapelaws::optim {
namespace {

constexpr Index kMaxRebuiltSteps = Index(1) << 27;

double nadam_momentum(const Optimizer& optimizer, Index step) {
  if (!optimizer.momentum_schedule) return optimizer.beta1;
  return optimizer.beta1 * (1 - 0.5 * real_power(0.96, step * optimizer.momentum_decay));
}

void set_first_rate(Scalars<double>& k, double decay) {
  k.keep_first = decay;
  k.take_first = 1 - decay;
}

void place_lr(const Optimizer& optimizer, Scalars<double>& k) {
  if (optimizer.momentum != 0 && optimizer.momentum_after_lr) std::swap(k.size, k.inner_size);
}

void prescribe_sgd(const Optimizer& optimizer, Prescription& p) {
  p.scalars.take_first = 1 - optimizer.dampening;
  place_lr(optimizer, p.scalars);
}

void prescribe_rmsprop(const Optimizer& optimizer, Prescription& p) {
  Scalars<double>& k = p.scalars;
  set_first_rate(k, optimizer.alpha);
  place_lr(optimizer, k);
  k.fresh = optimizer.initial_scale;
  p.after.steps += optimizer.bias_correction;
  k.average_scale = optimizer.alpha < 1 ? 1 / optimizer.correction(optimizer.alpha, p.after.steps) : 1;
}

void prescribe_adagrad(const Optimizer& optimizer, Prescription& p) {
  p.scalars.fresh = optimizer.initial_accumulator_value;
  p.scalars.size /= 1 + p.after.steps++ * optimizer.lr_decay;
}

// Returns the correction of the v whose root is taken.
double prescribe_moments(const Optimizer& optimizer, Prescription& p) {
  Scalars<double>& k = p.scalars;
  const double c2 = optimizer.correction(optimizer.beta2, ++p.after.steps);
  const bool corrects_maximum = optimizer.amsgrad && optimizer.maximum_of_corrected;
  const double left = corrects_maximum ? 1 : c2;
  set_first_rate(k, optimizer.beta1);
  k.keep_second = optimizer.beta2;
  k.take_second = 1 - optimizer.beta2;
  k.average_scale = corrects_maximum ? 1 / c2 : 1;
  k.root_scale = 1 / std::sqrt(left);
  k.inner_eps = optimizer.eps_root * left;
  return left;
}

void correct_after_eps(const Optimizer& optimizer, Scalars<double>& k, double c2) {
  k.size *= std::sqrt(c2);
  k.root_scale = 1;
  k.inner_eps = optimizer.eps_root;
}

void prescribe_adam(const Optimizer& optimizer, Prescription& p) {
  const double c2 = prescribe_moments(optimizer, p);
  p.scalars.size /= optimizer.correction(optimizer.beta1, p.after.steps);
  if (optimizer.eps_before_correction) correct_after_eps(optimizer, p.scalars, c2);
}

void prescribe_radam(const Optimizer& optimizer, Prescription& p) {
  prescribe_adam(optimizer, p);
  const double decayed = power(optimizer.beta2, p.after.steps), c2 = 1 - decayed;
  const double limit = 2 / (1 - optimizer.beta2) - 1, rho = limit - 2 * p.after.steps * decayed / c2;
  if (!(rho > optimizer.threshold)) {
    p.flags |= kUnrectified;
    return;
  }
  p.scalars.size *= std::sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho));
  if (!optimizer.eps_after_correction) correct_after_eps(optimizer, p.scalars, c2);
}

void prescribe_nadam(const Optimizer& optimizer, Prescription& p) {
  prescribe_moments(optimizer, p);
  const double now = nadam_momentum(optimizer, p.after.steps),
               following = nadam_momentum(optimizer, p.after.steps + 1);
  const double product = p.after.momentum_product *= now;
  p.flags |= kLookAhead;
  p.scalars.weight_of_m = following / (1 - product * following);
  p.scalars.weight_of_g = (1 - now) / (1 - product);
}

void prescribe_adadelta(const Optimizer& optimizer, Prescription& p) {
  set_first_rate(p.scalars, optimizer.rho);
}

void prescribe_adamax(const Optimizer& optimizer, Prescription& p) {
  Scalars<double>& k = p.scalars;
  set_first_rate(k, optimizer.beta1);
  k.keep_second = optimizer.beta2;
  k.size /= 1 + p.after.steps++ * optimizer.lr_decay;
  k.size /= optimizer.correction(optimizer.beta1, p.after.steps);
  if (!optimizer.eps_after_maximum) std::swap(k.eps, k.inner_eps);
}

void prescribe_lion(const Optimizer& optimizer, Prescription& p) {
  set_first_rate(p.scalars, optimizer.beta2);
  p.scalars.weight_of_m = optimizer.beta1;
  p.scalars.weight_of_g = 1 - optimizer.beta1;
}

// The other scalars depend on the tensors: see whole_tensors.h.
void prescribe_count(const Optimizer&, Prescription& p) { ++p.after.steps; }

struct Row {
  UpdateKernel kernel;
  void (*prescribe)(const Optimizer&, Prescription&);
};

const Row& row_of(Kind kind) {
#define X(name, kernel, scalars) {UpdateKernel::kernel, prescribe_##scalars},
  static constexpr Row kRows[] = {TAPELAWS_OPTIMIZERS(X)};
#undef X
  return kRows[int(kind)];
}

unsigned flags_of(const Optimizer& optimizer) {
  const bool decoupled = optimizer.decoupled_weight_decay || optimizer.kind == Kind::adamw;
  const unsigned decay = optimizer.weight_decay == 0 ? 0u : decoupled ? kDecayValue : kDecayGradient;
  return decay | optimizer.maximize * kMaximize | (optimizer.momentum != 0) * kMomentum |
         optimizer.nesterov * kNesterov | optimizer.dampen_first * kDampenFirst |
         (optimizer.amsgrad || optimizer.centered) * kExtraBuffer |
         optimizer.eps_inside_root * kEpsInsideRoot;
}

}  // namespace

UpdateKernel Optimizer::kernel() const { return row_of(kind).kernel; }

double Optimizer::correction(double beta, Index step) const {
  return bias_correction ? 1 - power(beta, step) : 1;
}

bool Optimizer::writes(int tensor) const {
  const bool has_two = kernel() == UpdateKernel::adam || kind == Kind::adadelta || kind == Kind::adamax;
  const bool written[kUpdateTensors] = {
      true, kernel() != UpdateKernel::sgd || (momentum != 0 && kind != Kind::muon),
      has_two || (kind == Kind::rmsprop && momentum != 0), amsgrad || centered};
  return written[tensor];
}

Progress Optimizer::progress_after(Index steps) const {
  Progress progress{steps};
  // The product only falls, and is only ever subtracted from 1. Below 2^-60 it can change no bit.
  for (Index step = 1; kind == Kind::nadam && step <= steps && progress.momentum_product > 0x1p-60; ++step) {
    if (step > kMaxRebuiltSteps)
      refuse("InvalidState", "NAdam's momentum cannot be rebuilt for ", steps, " steps");
    progress.momentum_product *= nadam_momentum(*this, step);
  }
  return progress;
}

Prescription Optimizer::prescribe(Progress before, double lr) const {
  Prescription p{flags_of(*this), {}, before};
  Scalars<double>& k = p.scalars;
  k.size = lr;
  k.decay = p.flags & kDecayValue ? shrinking(lr) : weight_decay;
  k.eps = eps.value_or(0);
  k.inner_size = 1;
  k.momentum = momentum;
  row_of(kind).prescribe(*this, p);
  return p;
}

}  // namespace tapelaws::optim
