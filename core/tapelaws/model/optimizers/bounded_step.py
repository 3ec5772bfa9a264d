"""One step on balls. A backend may work out every scalar in the tensors' dtype, but not in 16 bits."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from tapelaws.model.balls import ULPS, Ball
from tapelaws.model.tensors import Array

# A step is a product of up to five factors, which may be grouped in any way.
REGROUPINGS = 4
# Its scalars may meet a 16-bit tensor one by one, which takes two roundings each.
SCALARS_APART = 4


def as_a_blend(blend: Ball, held: Array, new: Array, share: float) -> Ball:
    """It may also be held + (new - held) * share, with three roundings of the size of both."""
    if storage := blend.precision.storage:
        blend = blend.widened(storage.unit * share * (3 * held + new))
    return blend.widened(3 * blend.precision.unit * (held + new))


@dataclass
class BoundedStep:
    """Step number t of one parameter, with its gradient g, its buffers and the options o."""

    g: Ball
    kept: dict[str, Ball]
    t: int
    lr: Ball
    """In the precision of the scalars."""
    o: SimpleNamespace
    missed: int = 0
    """The steps just before this one that a shared count has counted, and that it had no gradient in."""

    def number(self, value: float) -> Ball:
        return self.lr.precision.constant(value)

    def held(self, name: str, fresh: float = 0) -> Ball:
        return self.kept.get(name) or self.g.precision.given(np.ones(self.g.shape)) * self.number(fresh)

    def keep(self, name: str, value: Ball) -> Ball:
        self.kept[name] = value.settled()
        return self.kept[name]

    def average(self, name: str, x: Ball, decay: float, fresh: float = 0) -> Ball:
        held = self.held(name, fresh)
        blend = held * self.number(decay) + x * (1 - self.number(decay))
        return self.keep(name, as_a_blend(blend, held.size, x.size, 1 - decay))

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

    def denominator(self, v: Ball, correction: Ball | None = None) -> Ball:
        """The correction may have a root of its own. It then multiplies `eps_root`, which may underflow."""
        if self.o.eps_root:
            added = self.number(self.o.eps_root)
            v = v + v.precision.given(np.ones(v.shape)) * (added * correction if correction else added)
        v = v / correction if correction else v
        return v.root().rounded(2 * ULPS["sqrt"]) + self.number(self.o.eps)

    def taken(self, p: Ball, descent: Callable[["BoundedStep"], Ball]) -> Ball:
        self.g = -self.g if self.o.maximize else self.g
        if self.o.weight_decay and self.o.decoupled_weight_decay:
            decay = self.number(self.o.weight_decay)
            p = p * (1 - (decay if self.o.decay_without_lr else self.lr * decay))
        elif self.o.weight_decay:
            self.g = self.g + p * self.number(self.o.weight_decay)
        step = descent(self).rounded(REGROUPINGS)
        if storage := p.precision.storage:
            of_parts = (step.terms - 1) * (p.size + step.mass)
            step = step.widened(storage.unit * (SCALARS_APART * step.size + of_parts))
        return (p - step).settled()
