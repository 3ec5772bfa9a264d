"""Optimizers that are right, and group each formula as a framework does and not as the reference does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapelaws.model.optimizers.adafactor import factored_axes, first_eps, relative_rate
from tapelaws.model.optimizers.muon import shape_factor
from tapelaws.model.optimizers.nadam import nadam_momentum, nadam_product
from tapelaws.model.optimizers.parts import decayed, root, shrunk
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array, numpy_dtype, widened
from tapelaws.reference.optimizers import Optimizer


class AsPyTorch(Optimizer):
    """Averages by `lerp`, scalars in float64, and each term of a step added by itself, as `addcdiv` does."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if self.rule.name == "adafactor":
            return self.adafactor(p, decayed(p, g, lr, o)[1], kept, t, lr, o)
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
        return np.asarray(size * x / (np.sqrt(v + o.eps_root * correction) / correction**0.5 + o.eps))

    def over_plain_root(self, size: Any, x: Array, v: Array, o: Options) -> Array:
        return np.asarray(size * x / root(v, o))

    def average(self, kept: Buffers, name: str, x: Array, decay: float) -> Array:
        kept[name] = self.blend(kept.get(name, np.zeros_like(x)), x, self.scalar(decay, x))
        return kept[name]

    def squares(self, kept: Buffers, g: Array, decay: float, fresh: float = 0) -> Array:
        decay = self.scalar(decay, g)
        kept["v"] = np.asarray(kept.get("v", np.full_like(g, fresh)) * decay + (1 - decay) * g * g)
        return kept["v"]

    def moments(self, g: Array, kept: Buffers, t: int, o: Options) -> tuple[Array, Array, Any, Any]:
        c1, c2 = (1 - self.scalar(beta, g) ** t for beta in o.betas)
        return self.average(kept, "m", g, o.betas[0]), self.squares(kept, g, o.betas[1]), c1, c2

    def sgd(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        if o.momentum == 0:
            return [lr * g]
        g, lr = (lr * g, 1.0) if o.momentum_after_lr else (g, lr)
        damped = (1 - self.scalar(o.dampening, g)) * g
        first = damped if o.dampen_first else g
        v = kept["velocity"] = np.asarray(
            o.momentum * kept["velocity"] + damped if "velocity" in kept else first
        )
        return [lr * g, lr * o.momentum * v] if o.nesterov else [lr * v]

    def rmsprop(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        correction = 1 - self.scalar(o.alpha, g) ** t if o.bias_correction else 1
        variance = self.squares(kept, g, o.alpha, o.initial_scale) / correction
        if o.centered:
            variance = np.maximum(variance - (self.average(kept, "mean", g, o.alpha) / correction) ** 2, 0)
        if o.momentum == 0:
            return [self.over_plain_root(lr, g, variance, o)]
        before, after = (lr, 1.0) if o.momentum_after_lr else (1.0, lr)
        carried, direction = (
            kept.get("velocity", np.zeros_like(g)),
            self.over_plain_root(before, g, variance, o),
        )
        velocity = kept["velocity"] = np.asarray(o.momentum * carried + direction)
        return [after * (direction + o.momentum * velocity if o.nesterov else velocity)]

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
        if o.eps_before_correction:
            return [self.over_root(lr * c2**0.5 / c1, m, v, 1.0, o)]
        return [self.over_root(lr / c1, m, v, c2, o)]

    def radam(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        """Its rho stays in float64. In float32, that takes the wrong branch, which is a fault."""
        m, v, c1, c2 = self.moments(g, kept, t, o)
        limit, faded = 2 / (1 - o.betas[1]) - 1, o.betas[1] ** t
        if (rho := limit - 2 * t * faded / (1 - faded)) <= o.threshold:
            return [m / c1 * lr]
        rectifier = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        if o.eps_after_correction:
            return [self.over_root(lr * rectifier, m / c1, v, c2, o)]
        return [m / c1 * lr * (c2**0.5 / (np.sqrt(v + o.eps_root) + o.eps)) * rectifier]

    def nadam(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        m, v, _, c2 = self.moments(g, kept, t, o)
        now, following = (self.scalar(nadam_momentum(step, o), g) for step in (t, t + 1))
        product = widened(g).dtype.type(nadam_product(t, o))
        return [
            self.over_root(lr * (1 - now) / (1 - product), g, v, c2, o),
            self.over_root(lr * following / (1 - product * following), m, v, c2, o),
        ]

    def adadelta(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        v = self.squares(kept, g, o.rho)
        delta = np.sqrt(kept.get("w", np.zeros_like(g)) + o.eps) * g / np.sqrt(v + o.eps)
        self.average(kept, "w", delta**2, o.rho)
        return [lr * delta]

    def adamax(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        (b1, b2), size = o.betas, abs(g) if o.eps_after_maximum else abs(g) + o.eps
        top = kept["maximum"] = np.asarray(np.maximum(b2 * kept.get("maximum", np.zeros_like(g)), size))
        correction = 1 - self.scalar(b1, g) ** t if o.bias_correction else 1
        rate = lr / (1 + (t - 1) * o.lr_decay) / correction
        return [rate * self.average(kept, "m", g, b1) / (top + o.eps if o.eps_after_maximum else top)]

    def lion(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        blend = self.blend(kept.get("m", np.zeros_like(g)), g, self.scalar(o.betas[0], g))
        self.average(kept, "m", g, o.betas[1])
        return [lr * np.sign(blend)]

    def adafactor(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        """Each mean of squares is the square of a norm, and g is multiplied by a reciprocal."""

        def mean_square(x: Array, axes: Sequence[int]) -> Any:
            norm = np.sqrt(np.sum(widened(x) ** 2, tuple(axes), keepdims=True)).astype(x.dtype)
            return norm * norm / math.prod(x.shape[axis] for axis in axes)

        def rms(x: Array) -> Any:
            return np.sqrt(mean_square(np.asarray(x), range(x.ndim))).reshape(())

        if g.size == 0:
            return p
        eps, decay = first_eps(o), 1 - t**o.beta2_decay
        added, least = (eps, 0.0) if o.eps_added else (0.0, eps)
        if axes := factored_axes(g.shape, o):
            rows = self.average(kept, "v", mean_square(g, axes[1:]) + added, decay)
            columns = self.average(kept, "columns", mean_square(g, axes[:1]) + added, decay)
            mean = np.mean(widened(rows), axes[0], keepdims=True).astype(g.dtype)
            roots = np.sqrt(rows / np.maximum(mean, least)) * np.sqrt(columns)
        else:
            roots = np.sqrt(self.average(kept, "v", g * g + added, decay))
        u = g * (1 / np.maximum(roots, least))
        scale = np.maximum(rms(shrunk(p, lr, o) if o.scale_after_decay else p), o.eps[1])
        size = relative_rate(t, lr, o) * (scale if o.scale_parameter else 1)
        descent = u / np.maximum(1, rms(u) / o.d) * size
        descent = self.average(kept, "velocity", descent, o.momentum) if o.momentum else descent
        return np.asarray(shrunk(p, size if o.decay_with_step_size else lr, o) - descent)

    def muon(self, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> list[Array]:
        """It rounds to bfloat16 wherever `bfloat16_iteration` lets it."""
        now, following = (1 - o.momentum**step * o.bias_correction for step in (t, t + 1))
        share = 1.0 if o.momentum_as_sum else 1 - o.momentum
        m = kept["m"] = np.asarray(share * g + o.momentum * kept.get("m", np.zeros_like(g)))
        u = o.momentum * (m / following) + share * (g / now) if o.nesterov else m / now
        if u.ndim < 2 or u.size == 0:
            return [lr * u]
        direction = _orthogonalised(u.reshape(len(u), -1), o).astype(g.dtype).reshape(u.shape)
        return [lr * shape_factor(u.shape, o) * direction]


def _orthogonalised(u: Array, o: Options) -> Array:
    dtype = u.dtype if o.bfloat16_iteration == "never" else numpy_dtype("bfloat16")
    (a, b, c), is_tall = o.ns_coefficients, len(u) > u.shape[1]
    x = (u.T if is_tall else u).astype(dtype)

    def product(
        left: Array, right: Array, factor: float = 1, plus: Array | None = None, weight: float = 0
    ) -> Array:
        """As `addmm`, or in steps that each round."""
        if o.bfloat16_iteration == "throughout" and plus is not None:
            return np.asarray(weight * plus + product(factor * left, right))
        whole = factor * (widened(left) @ widened(right)) + (0 if plus is None else weight * widened(plus))
        return np.asarray(whole, dtype)

    norm = np.asarray(np.linalg.norm(widened(x)), dtype)
    x = np.asarray(x / (norm + o.eps if o.eps_added else np.maximum(norm, o.eps)), dtype)
    for _ in range(o.ns_steps):
        gram = product(x, x.T)
        x = product(product(gram, gram, c, gram, b), x, 1, x, a)
    return x.T if is_tall else x


class AsOptax(AsPyTorch):
    """Scalars in the tensors' dtype, and one update, with the weight decay in it, that is scaled last."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if self.rule.name == "adafactor" or o.decay_without_lr:
            return super().new_value(p, g, kept, t, lr, o)
        g, decay = -g if o.maximize else g, o.weight_decay * p
        if not o.decoupled_weight_decay:
            g, decay = g + decay if o.weight_decay else g, np.zeros_like(p)
        if getattr(o, "momentum_after_lr", False):
            return np.asarray(p - (sum(self.terms(g, kept, t, lr, o)) + lr * decay))
        return np.asarray(p + -lr * (sum(self.terms(g, kept, t, 1.0, o)) + decay))

    def scalar(self, number: float, like: Array) -> Any:
        return like.dtype.type(number)

    def blend(self, held: Array, x: Array, decay: Any) -> Array:
        return np.asarray((1 - decay) * x + decay * held)

    def over_root(self, size: Any, x: Array, v: Array, correction: Any, o: Options) -> Array:
        return np.asarray(x * size / (np.sqrt(v / correction + o.eps_root) + o.eps))

    def over_plain_root(self, size: Any, x: Array, v: Array, o: Options) -> Array:
        return np.asarray(1 / root(v, o) * x * size)


class AsMlx(AsOptax):
    """The corrections as factors in the tensors' dtype, and weight decay as a shrinking of the parameter."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if self.rule.name == "sgd" and o.momentum == 0 and not o.decay_without_lr:
            o = Options(**vars(o) | {"decoupled_weight_decay": True})
        return AsPyTorch.new_value(self, p, g, kept, t, self.scalar(lr, p), o)

    def over_root(self, size: Any, x: Array, v: Array, correction: Any, o: Options) -> Array:
        return np.asarray(size * x / (np.sqrt(v + o.eps_root * correction) * (1 / correction**0.5) + o.eps))
