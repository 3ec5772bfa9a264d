"""The optimizers and schedules as they are published, in high precision and with no thought for rounding."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from mpmath import cospi, mpf, workprec

from tapelaws.model.optimizer_cases import Rate, RuleSpec, Schedule, options_of
from tapelaws.model.optimizers import OPTIMIZERS, default_lr
from tapelaws.model.tensors import Array


def rate_of(spec: RuleSpec, k: int) -> Rate:
    """The learning rate that parameter k starts with."""
    rates = [group.lr for group in spec.groups or () for _ in range(group.size)]
    return rates[k] if rates else spec.options.get("lr", default_lr(OPTIMIZERS[spec.rule], spec.dialect))


def trajectory(spec: RuleSpec, start: Array, gradients: Sequence[Array]) -> Array:
    """A parameter's value after each step, worked out in 100 bits."""
    with workprec(100):
        p, *grads = (np.asarray(np.frompyfunc(mpf, 1, 1)(x)) for x in (start, *gradients))
        if not OPTIMIZERS[spec.rule].is_elementwise:
            return np.array(_path(spec, p, grads), float)
        paths = [_path(spec, p[element], [g[element] for g in grads]) for element in np.ndindex(p.shape)]
        return np.array(paths, float).T.reshape(len(grads), *p.shape)


def _path(spec: RuleSpec, p: Any, gradients: Sequence[Any]) -> list[Any]:
    def precise(x: Any) -> Any:
        return tuple(map(precise, x)) if isinstance(x, tuple) else mpf(x) if isinstance(x, float) else x

    record, lr, path = OPTIMIZERS[spec.rule], mpf(spec.options["lr"]), []
    o = SimpleNamespace(**{name: precise(x) for name, x in vars(options_of(spec)).items()})
    s = SimpleNamespace(m=0, v=0, top=0, velocity=0, product=1, lr=lr)
    for t, g in enumerate(gradients, 1):
        g = -g if o.maximize else g
        g, s.p = g if o.decoupled_weight_decay else g + p * o.weight_decay, p
        if record.decays_itself:
            p = p - record.as_published(g, t, s, o)
        else:
            decay = o.weight_decay * (1 if o.decay_without_lr else lr) if o.decoupled_weight_decay else 0
            p = p - p * decay - record.as_published(g, t, s, o) * lr
        path.append(p)
    return path


def line(start: Any, end: Any, s: int, steps: int) -> Any:
    return end if s >= steps else start + (end - mpf(start)) * s / steps


def half_cosine(start: Any, end: Any, s: int, steps: int) -> Any:
    return end + (mpf(start) - end) * (1 + cospi(min(mpf(s) / max(steps, 1), 1))) / 2


def rate_at(schedule: Schedule, s: int) -> Any:
    a = SimpleNamespace(**schedule.arguments)
    match schedule.name:
        case "exponential_decay":
            return a.start * mpf(a.factor) ** s
        case "step_decay":
            return a.start * mpf(a.factor) ** (s // max(a.period, 1))
        case "multi_step":
            return a.start * mpf(a.factor) ** len([m for m in a.milestones if m <= s])
        case "cosine_decay":
            return half_cosine(a.start, a.end, s, a.steps)
        case "linear_schedule":
            return line(a.start, a.end, s, a.steps)
        case "warmup":
            return line(0, a.target, s + 1, a.steps) if s < a.steps else rate_at(a.then, s - a.steps)
        case "one_cycle":
            up, low, s = int(a.steps * min(a.rising, 1) + 0.5), mpf(a.peak) / 25, min(s, a.steps)
            return line(low, a.peak, s, up) if s < up else half_cosine(a.peak, low, s - up, a.steps - up)
        case "cyclic":
            q = s % max(a.up + a.down, 1)
            return line(a.low, a.high, q, a.up) if q < a.up else line(a.high, a.low, q - a.up, a.down)
    phase = max(i for i, boundary in enumerate((0, *a.boundaries)) if boundary <= s)
    return rate_at(a.schedules[phase], s - (0, *a.boundaries)[phase])
