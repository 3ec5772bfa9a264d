"""One step of each optimizer rule on balls. A backend may work out every scalar in the tensors' dtype."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from tapelaws.certify.bounds.balls import ULPS, Ball

# A step is a product of up to five factors, which may be grouped in any way.
REGROUPINGS = 4


@dataclass
class Step:
    """Step number t of one parameter, with its gradient g, its buffers and the options o."""

    g: Ball
    kept: dict[str, Ball]
    t: int
    lr: Ball
    o: SimpleNamespace

    def number(self, value: float) -> Ball:
        return self.g.precision.constant(value)

    def held(self, name: str, fresh: float = 0) -> Ball:
        return self.kept.get(name) or self.number(fresh) * self.g.precision.given(np.ones(self.g.shape))

    def keep(self, name: str, value: Ball) -> Ball:
        self.kept[name] = value.settled()
        return self.kept[name]

    def average(self, name: str, x: Ball, decay: float) -> Ball:
        """It may also be held + (x - held) (1 - decay), with three roundings of the size of both."""
        held = self.held(name)
        blend = held * self.number(decay) + x * (1 - self.number(decay))
        return self.keep(name, blend.widened(3 * x.precision.unit * (held.size + x.size)))

    def root(self, x: Ball) -> Ball:
        eps = self.number(self.o.eps)
        return (x + eps).root() if self.o.eps_inside_root else x.root() + eps

    def decayed(self, beta: float) -> Ball:
        """beta^t, by t products or by a power function."""
        return self.number(beta**self.t).rounded(2 * self.t + 2 * ULPS["exp"])

    def moments(self) -> tuple[Ball, Ball, Ball, Ball]:
        """The averages of g and of g * g, and the divisors that correct their biases."""
        b1, b2 = self.o.betas
        m, v = self.average("m", self.g, b1), self.average("v", self.g * self.g, b2)
        return m, v, (1 - self.decayed(b1)).settled(), (1 - self.decayed(b2)).settled()

    def denominator(self, v: Ball) -> Ball:
        """The correction may have a root of its own."""
        return v.root().rounded(2 * ULPS["sqrt"]) + self.number(self.o.eps)


def sgd(s: Step) -> Ball:
    """Weight decay may shrink the parameter first, and Nesterov's two terms may be subtracted in turn."""
    if s.o.momentum == 0:
        return (s.g * s.lr).in_terms(3 if s.o.weight_decay else 1)
    momentum, taken = s.number(s.o.momentum), s.g * (1 - s.number(s.o.dampening))
    first = taken if s.o.dampen_first else s.g
    velocity = s.keep("velocity", s.held("velocity") * momentum + taken if "velocity" in s.kept else first)
    return ((s.g + velocity * momentum) * s.lr).in_terms(2) if s.o.nesterov else velocity * s.lr


def rmsprop(s: Step) -> Ball:
    variance = s.average("v", s.g * s.g, s.o.alpha)
    if s.o.centered:
        mean = s.average("mean", s.g, s.o.alpha)
        variance = variance - mean * mean
    # The true variance is never below zero, however its ball lies.
    low, high = (
        s.root(variance.precision.given(np.maximum(variance.mid + sign * variance.rad, 0)))
        for sign in (-1, 1)
    )
    reciprocal = variance.precision.between(1 / (low.mid - low.rad), 1 / high.size).rounded(2 * ULPS["div"])
    direction = (s.g * reciprocal).only_where(variance.is_bounded & (low.mid > low.rad))
    if s.o.momentum == 0:
        return direction * s.lr
    carried = s.held("velocity") * s.number(s.o.momentum)
    if s.o.momentum_after_lr:
        return s.keep("velocity", carried + direction * s.lr)
    return s.keep("velocity", carried + direction) * s.lr


def adagrad(s: Step) -> Ball:
    total = s.keep("sum", s.held("sum", s.o.initial_accumulator_value) + s.g * s.g)
    return s.g / s.root(total) * (s.lr / (s.number(s.o.lr_decay) * (s.t - 1) + 1))


def adam(s: Step) -> Ball:
    m, v, c1, c2 = s.moments()
    if not s.o.bias_correction:
        c1 = c2 = s.number(1)
    if s.o.amsgrad:
        if s.o.maximum_of_corrected:
            v, c2 = v / c2, s.number(1)
        held = s.held("maximum")
        v = s.keep("maximum", v.precision.ball(np.maximum(held.mid, v.mid), np.maximum(held.rad, v.rad)))
    return m / s.denominator(v / c2) * (s.lr / c1)


def radam(s: Step) -> Ball:
    """Which branch is right depends on the true rho. Only the size of the step may feel its rounding."""
    m, v, c1, c2 = s.moments()
    limit = s.number(2) / (1 - s.number(s.o.betas[1])) - 1
    rho = limit - s.decayed(s.o.betas[1]) * (2 * s.t) / c2
    if rho.mid <= 5:
        return m * (s.lr / c1)
    squared = (rho - 4) / (limit - 4) * ((rho - 2) / (limit - 2)) * (limit / rho)
    rectifier = squared.root().only_where(np.asarray(rho.mid - rho.rad > 4))
    scaled = m / s.denominator(v / c2) if s.o.eps_after_correction else m / s.denominator(v) * c2.root()
    return scaled * (s.lr / c1) * rectifier


def nadam(s: Step) -> Ball:
    def momentum(t: int) -> Ball:
        falling = s.number(0.96 ** (t * s.o.momentum_decay)).rounded(2 * ULPS["pow"] + t * s.o.momentum_decay)
        return s.number(s.o.betas[0]) * (1 - falling * 0.5 if s.o.momentum_schedule else 1)

    m, v, _, c2 = s.moments()
    now, following = momentum(s.t), momentum(s.t + 1)
    product = s.kept["product"] * now if "product" in s.kept else now
    product = s.keep("product", product).rounded(2 * ULPS["exp"])
    ahead = m * (following / (1 - product * following)) + s.g * ((1 - now) / (1 - product))
    # PyTorch subtracts the two terms in turn.
    return (ahead.rounded(2 * ULPS["div"]) / s.denominator(v / c2) * s.lr).in_terms(2)


RULES: Mapping[str, Callable[[Step], Ball]] = {
    "sgd": sgd,
    "adam": adam,
    "adamw": adam,
    "rmsprop": rmsprop,
    "adagrad": adagrad,
    "radam": radam,
    "nadam": nadam,
}


def stepped(rule: str, p: Ball, s: Step) -> Ball:
    s.g = -s.g if s.o.maximize else s.g
    if s.o.weight_decay and s.o.decoupled_weight_decay:
        p = p * (1 - s.lr * s.number(s.o.weight_decay))
    elif s.o.weight_decay:
        s.g = s.g + p * s.number(s.o.weight_decay)
    return (p - RULES[rule](s).rounded(REGROUPINGS)).settled()
