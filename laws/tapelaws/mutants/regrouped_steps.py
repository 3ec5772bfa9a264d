"""Optimizers that are right, and group each formula as a framework does and not as the reference does."""

import math
from typing import Any

import numpy as np

from tapelaws.model.optimizers.nadam import nadam_momentum, nadam_product
from tapelaws.model.optimizers.parts import decayed, root
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array, widened
from tapelaws.reference.optimizers import Optimizer


class AsPyTorch(Optimizer):
    """Averages by `lerp`, scalars in float64, and each term of a step added by itself, as `addcdiv` does."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        p, g = decayed(p, g, lr, o)
        for term in self.terms(g, kept, t, lr, o):
            p = p - term
        return p

    def terms(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        terms: list[Array] = getattr(self, self.rule.step.__name__)(g, kept, t, lr, o)
        return terms

    def scalar(self, number: float, like: Array) -> Any:
        return number

    def blend(self, held: Array, x: Array, decay: Any) -> Array:
        return np.asarray(held + (x - held) * (1 - decay))

    def over_root(self, size: Any, x: Array, v: Array, correction: Any, o: Options) -> Array:
        return np.asarray(size * x / (np.sqrt(v) / correction**0.5 + o.eps))

    def over_plain_root(self, size: Any, x: Array, v: Array, o: Options) -> Array:
        return np.asarray(size * x / root(v, o))

    def average(self, kept: Buffers, name: str, x: Array, decay: float) -> Array:
        kept[name] = self.blend(kept.get(name, np.zeros_like(x)), x, self.scalar(decay, x))
        return kept[name]

    def squares(self, kept: Buffers, g: Array, decay: float) -> Array:
        decay = self.scalar(decay, g)
        kept["v"] = np.asarray(kept.get("v", np.zeros_like(g)) * decay + (1 - decay) * g * g)
        return kept["v"]

    def moments(self, g: Array, kept: Buffers, t: int, o: Options) -> tuple[Array, Array, Any, Any]:
        c1, c2 = (1 - self.scalar(beta, g) ** t for beta in o.betas)
        return self.average(kept, "m", g, o.betas[0]), self.squares(kept, g, o.betas[1]), c1, c2

    def sgd(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        if o.momentum == 0:
            return [lr * g]
        damped = (1 - self.scalar(o.dampening, g)) * g
        first = damped if o.dampen_first else g
        v = kept["velocity"] = np.asarray(
            o.momentum * kept["velocity"] + damped if "velocity" in kept else first
        )
        return [lr * g, lr * o.momentum * v] if o.nesterov else [lr * v]

    def rmsprop(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        variance = self.squares(kept, g, o.alpha)
        if o.centered:
            variance = np.maximum(variance - self.average(kept, "mean", g, o.alpha) ** 2, 0)
        if o.momentum == 0:
            return [self.over_plain_root(lr, g, variance, o)]
        before, after = (lr, 1.0) if o.momentum_after_lr else (1.0, lr)
        carried = o.momentum * kept.get("velocity", np.zeros_like(g))
        kept["velocity"] = np.asarray(carried + self.over_plain_root(before, g, variance, o))
        return [after * kept["velocity"]]

    def adagrad(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        kept["sum"] = np.asarray(g * g + kept.get("sum", np.full_like(g, o.initial_accumulator_value)))
        return [self.over_plain_root(lr / (1 + (t - 1) * self.scalar(o.lr_decay, g)), g, kept["sum"], o)]

    def adam(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        m, v, c1, c2 = self.moments(g, kept, t, o)
        if not o.bias_correction:
            c1 = c2 = 1.0
        if o.amsgrad:
            v, c2 = (v / c2, 1.0) if o.maximum_of_corrected else (v, c2)
            v = kept["maximum"] = np.asarray(np.maximum(kept.get("maximum", v), v))
        return [self.over_root(lr / c1, m, v, c2, o)]

    def radam(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        """Its rho stays in float64. In float32, that takes the wrong branch, which is a fault."""
        m, v, c1, c2 = self.moments(g, kept, t, o)
        limit, faded = 2 / (1 - o.betas[1]) - 1, o.betas[1] ** t
        if (rho := limit - 2 * t * faded / (1 - faded)) <= 5:
            return [m / c1 * lr]
        rectifier = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        if o.eps_after_correction:
            return [self.over_root(lr * rectifier, m / c1, v, c2, o)]
        return [m / c1 * lr * (c2**0.5 / (np.sqrt(v) + o.eps)) * rectifier]

    def nadam(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        m, v, _, c2 = self.moments(g, kept, t, o)
        now, following = (self.scalar(nadam_momentum(step, o), g) for step in (t, t + 1))
        product = widened(g).dtype.type(nadam_product(t, o))
        return [
            self.over_root(lr * (1 - now) / (1 - product), g, v, c2, o),
            self.over_root(lr * following / (1 - product * following), m, v, c2, o),
        ]


class AsOptax(AsPyTorch):
    """Scalars in the tensors' dtype, and one update, with the weight decay in it, that is scaled last."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        g, decay = -g if o.maximize else g, o.weight_decay * p
        if not o.decoupled_weight_decay:
            g, decay = g + decay if o.weight_decay else g, np.zeros_like(p)
        if getattr(o, "momentum_after_lr", False):
            return np.asarray(p - sum(self.terms(g, kept, t, lr, o)))
        return np.asarray(p + -lr * (sum(self.terms(g, kept, t, 1.0, o)) + decay))

    def scalar(self, number: float, like: Array) -> Any:
        return like.dtype.type(number)

    def blend(self, held: Array, x: Array, decay: Any) -> Array:
        return np.asarray((1 - decay) * x + decay * held)

    def over_root(self, size: Any, x: Array, v: Array, correction: Any, o: Options) -> Array:
        return np.asarray(x * size / (np.sqrt(v / correction) + o.eps))

    def over_plain_root(self, size: Any, x: Array, v: Array, o: Options) -> Array:
        return np.asarray(1 / root(v, o) * x * size)


class AsMlx(AsOptax):
    """The corrections as factors in the tensors' dtype, and weight decay as a shrinking of the parameter."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if self.rule.name == "sgd" and o.momentum == 0:
            o = Options(**vars(o) | {"decoupled_weight_decay": True})
        return AsPyTorch.new_value(self, p, g, kept, t, self.scalar(lr, p), o)

    def over_root(self, size: Any, x: Array, v: Array, correction: Any, o: Options) -> Array:
        return np.asarray(size * x / (np.sqrt(v) * (1 / correction**0.5) + o.eps))
