#include "optim/rule.h"

#include <cmath>

#include "optim/host_math.h"
#include "refusal.h"

namespace tapelaws::optim {
namespace {

constexpr Index kMaxRebuiltSteps = Index(1) << 27;

double nadam_momentum(const Rule& rule, Index step) {
  if (!rule.momentum_schedule) return rule.beta1;
  return rule.beta1 * (1 - 0.5 * real_power(0.96, step * rule.momentum_decay));
}

void prescribe_sgd(const Rule& rule, Prescription& p) { p.scalars.take_first = 1 - rule.dampening; }

void prescribe_rmsprop(const Rule& rule, Prescription& p) {
  Scalars<double>& k = p.scalars;
  k.keep_first = rule.alpha;
  k.take_first = 1 - rule.alpha;
  k.inner_size = 1;
  if (rule.momentum != 0 && rule.momentum_after_lr) std::swap(k.size, k.inner_size);
}

void prescribe_adagrad(const Rule& rule, Prescription& p) {
  p.scalars.fresh = rule.initial_accumulator_value;
  p.scalars.size /= 1 + p.after.steps++ * rule.lr_decay;
}

// What an average must be divided by, to undo its start at zero.
double correction(const Rule& rule, double beta, Index step) {
  return rule.bias_correction ? 1 - power(beta, step) : 1;
}

void prescribe_moments(const Rule& rule, Prescription& p) {
  Scalars<double>& k = p.scalars;
  const double c2 = correction(rule, rule.beta2, ++p.after.steps);
  const bool corrects_maximum = rule.amsgrad && rule.maximum_of_corrected;
  k.keep_first = rule.beta1;
  k.take_first = 1 - rule.beta1;
  k.keep_second = rule.beta2;
  k.take_second = 1 - rule.beta2;
  k.maximum_scale = corrects_maximum ? 1 / c2 : 1;
  k.root_scale = corrects_maximum ? 1 : 1 / std::sqrt(c2);
}

void prescribe_adam(const Rule& rule, Prescription& p) {
  prescribe_moments(rule, p);
  p.scalars.size /= correction(rule, rule.beta1, p.after.steps);
}

void prescribe_radam(const Rule& rule, Prescription& p) {
  prescribe_adam(rule, p);
  const double decayed = power(rule.beta2, p.after.steps), c2 = 1 - decayed;
  const double limit = 2 / (1 - rule.beta2) - 1, rho = limit - 2 * p.after.steps * decayed / c2;
  if (!(rho > 5)) {
    p.flags |= kUnrectified;
    return;
  }
  p.scalars.size *= std::sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho));
  if (rule.eps_after_correction) return;
  p.scalars.size *= std::sqrt(c2);
  p.scalars.root_scale = 1;
}

void prescribe_nadam(const Rule& rule, Prescription& p) {
  prescribe_moments(rule, p);
  const double now = nadam_momentum(rule, p.after.steps), following = nadam_momentum(rule, p.after.steps + 1);
  const double product = p.after.momentum_product *= now;
  p.flags |= kLookAhead;
  p.scalars.weight_of_m = following / (1 - product * following);
  p.scalars.weight_of_g = (1 - now) / (1 - product);
}

struct Row {
  UpdateKernel kernel;
  void (*prescribe)(const Rule&, Prescription&);
};

const Row& row_of(Kind kind) {
#define X(name, kernel, scalars) {UpdateKernel::kernel, prescribe_##scalars},
  static constexpr Row kRows[] = {TAPELAWS_OPTIMIZERS(X)};
#undef X
  return kRows[int(kind)];
}

unsigned flags_of(const Rule& rule) {
  const bool decoupled = rule.decoupled_weight_decay || rule.kind == Kind::adamw;
  const unsigned decay = rule.weight_decay == 0 ? 0u : decoupled ? kDecayValue : kDecayGradient;
  return decay | rule.maximize * kMaximize | (rule.momentum != 0) * kMomentum | rule.nesterov * kNesterov |
         rule.dampen_first * kDampenFirst | (rule.amsgrad || rule.centered) * kExtraBuffer |
         rule.eps_inside_root * kEpsInsideRoot;
}

}  // namespace

UpdateKernel Rule::kernel() const { return row_of(kind).kernel; }

bool Rule::writes(int tensor) const {
  const bool written[kUpdateTensors] = {
      true, kind != Kind::sgd || momentum != 0,
      kernel() == UpdateKernel::adam || (kind == Kind::rmsprop && momentum != 0), amsgrad || centered};
  return written[tensor];
}

Progress Rule::progress_after(Index steps) const {
  Progress progress{steps};
  // The product only falls, and is only ever subtracted from 1. Below 2^-60 it can change no bit.
  for (Index step = 1; kind == Kind::nadam && step <= steps && progress.momentum_product > 0x1p-60; ++step) {
    if (step > kMaxRebuiltSteps)
      refuse("InvalidState", "NAdam's momentum cannot be rebuilt for ", steps, " steps");
    progress.momentum_product *= nadam_momentum(*this, step);
  }
  return progress;
}

Prescription Rule::prescribe(Progress before, double lr) const {
  Prescription p{flags_of(*this), {}, before};
  Scalars<double>& k = p.scalars;
  k.size = lr;
  k.decay = p.flags & kDecayValue ? 1 - lr * weight_decay : weight_decay;
  k.eps = eps;
  k.momentum = momentum;
  row_of(kind).prescribe(*this, p);
  return p;
}

}  // namespace tapelaws::optim
