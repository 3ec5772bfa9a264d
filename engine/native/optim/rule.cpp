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

void rectify(const Rule& rule, double decayed, double c2, Prescription& p) {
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

void look_ahead(const Rule& rule, Prescription& p) {
  const double now = nadam_momentum(rule, p.after.steps), following = nadam_momentum(rule, p.after.steps + 1);
  const double product = p.after.momentum_product *= now;
  p.flags |= kLookAhead;
  p.scalars.weight_of_m = following / (1 - product * following);
  p.scalars.weight_of_g = (1 - now) / (1 - product);
}

void prescribe_moments(const Rule& rule, Prescription& p) {
  Scalars<double>& k = p.scalars;
  const Index t = ++p.after.steps;
  const double decayed = power(rule.beta2, t);
  const double c1 = rule.bias_correction ? 1 - power(rule.beta1, t) : 1,
               c2 = rule.bias_correction ? 1 - decayed : 1;
  const bool corrects_maximum = rule.amsgrad && rule.maximum_of_corrected;
  k.keep_first = rule.beta1;
  k.take_first = 1 - rule.beta1;
  k.keep_second = rule.beta2;
  k.take_second = 1 - rule.beta2;
  k.maximum_scale = corrects_maximum ? 1 / c2 : 1;
  k.root_scale = corrects_maximum ? 1 : 1 / std::sqrt(c2);
  if (rule.kind == Kind::nadam) return look_ahead(rule, p);
  k.size /= c1;
  if (rule.kind == Kind::radam) rectify(rule, decayed, c2, p);
}

unsigned flags_of(const Rule& rule) {
  const bool decoupled = rule.decoupled_weight_decay || rule.kind == Kind::adamw;
  const unsigned decay = rule.weight_decay == 0 ? 0u : decoupled ? kDecayValue : kDecayGradient;
  return decay | rule.maximize * kMaximize | (rule.momentum != 0) * kMomentum | rule.nesterov * kNesterov |
         rule.dampen_first * kDampenFirst | (rule.amsgrad || rule.centered) * kExtraBuffer |
         rule.eps_inside_root * kEpsInsideRoot;
}

}  // namespace

UpdateKernel Rule::kernel() const {
  return kind == Kind::sgd       ? UpdateKernel::sgd
         : kind == Kind::rmsprop ? UpdateKernel::rmsprop
         : kind == Kind::adagrad ? UpdateKernel::adagrad
                                 : UpdateKernel::adam;
}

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
  switch (kernel()) {
    case UpdateKernel::sgd:
      k.take_first = 1 - dampening;
      break;
    case UpdateKernel::rmsprop:
      k.keep_first = alpha;
      k.take_first = 1 - alpha;
      k.inner_size = 1;
      if (momentum != 0 && momentum_after_lr) std::swap(k.size, k.inner_size);
      break;
    case UpdateKernel::adagrad:
      k.fresh = initial_accumulator_value;
      k.size = lr / (1 + p.after.steps++ * lr_decay);
      break;
    case UpdateKernel::adam:
      prescribe_moments(*this, p);
  }
  return p;
}

}  // namespace tapelaws::optim
