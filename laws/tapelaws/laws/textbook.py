"""The rules and schedules as they are published, in high precision and with no thought for rounding.

A rule takes the gradient g of step t, the state s and the options o, and gives the direction of descent.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from mpmath import cospi, mpf, sqrt, workprec

from tapelaws.model.optimizer_cases import Rate, RuleSpec, Schedule
from tapelaws.model.rules import RULES, full_options


def options_of(spec: RuleSpec) -> dict[str, Any]:
    """Every option but the rate."""
    given = {name: value for name, value in spec.options.items() if name != "lr"}
    options = full_options(RULES[spec.rule], spec.dialect, given)
    return {"decoupled_weight_decay": spec.rule == "adamw", **options}


def rate_of(spec: RuleSpec, k: int) -> Rate:
    """The rate that parameter k starts with."""
    rates = [group.lr for group in spec.groups or () for _ in range(group.size)]
    return rates[k] if rates else spec.options.get("lr", RULES[spec.rule].lr)


def trajectory(spec: RuleSpec, start: float, gradients: Sequence[float]) -> list[float]:
    """One cell's value after each step, worked out in 100 bits."""
    with workprec(100):
        options = {name: mpf(x) if isinstance(x, float) else x for name, x in options_of(spec).items()}
        o, s = SimpleNamespace(**options), SimpleNamespace(m=0, v=0, top=0, velocity=0, product=1)
        p, lr, path = mpf(start), mpf(spec.options["lr"]), []
        for t, g in enumerate(map(mpf, gradients), 1):
            g = -g if o.maximize else g
            if o.decoupled_weight_decay:
                p -= lr * o.weight_decay * p
            else:
                g += o.weight_decay * p
            p -= lr * DIRECTIONS[spec.rule](g, t, s, o)
            path.append(float(p))
    return path


def sgd(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    if o.momentum == 0:
        return g
    s.velocity = o.momentum * s.velocity + (1 - o.dampening if t > 1 or o.dampen_first else 1) * g
    return g + o.momentum * s.velocity if o.nesterov else s.velocity


def root(x: Any, o: SimpleNamespace) -> Any:
    return sqrt(x + o.eps) if o.eps_inside_root else sqrt(x) + o.eps


def rmsprop(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    """At a fixed rate, it makes no difference whether the momentum comes before the rate or after."""
    s.v = o.alpha * s.v + (1 - o.alpha) * g**2
    s.m = o.alpha * s.m + (1 - o.alpha) * g
    s.velocity = o.momentum * s.velocity + g / root(s.v - s.m**2 if o.centered else s.v, o)
    return s.velocity


def adagrad(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    s.v += g**2
    return g / root(o.initial_accumulator_value + s.v, o) / (1 + (t - 1) * o.lr_decay)


def update_averages(g: Any, s: SimpleNamespace, o: SimpleNamespace) -> tuple[Any, Any]:
    """Returns the two betas."""
    b1, b2 = map(mpf, o.betas)
    s.m, s.v = b1 * s.m + (1 - b1) * g, b2 * s.v + (1 - b2) * g**2
    return b1, b2


def adam(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    b1, b2 = update_averages(g, s, o)
    c1, c2 = (1 - b1**t, 1 - b2**t) if o.bias_correction else (1, 1)
    v = s.v / c2
    if o.amsgrad:
        s.top = max(s.top, v if o.maximum_of_corrected else s.v)
        v = s.top if o.maximum_of_corrected else s.top / c2
    return s.m / c1 / (sqrt(v) + o.eps)


def radam(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    b1, b2 = update_averages(g, s, o)
    m, c2 = s.m / (1 - b1**t), 1 - b2**t
    limit = 2 / (1 - b2) - 1
    rho = limit - 2 * t * b2**t / c2
    if rho <= 5:
        return m
    m *= sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return m / (sqrt(s.v / c2) + (o.eps if o.eps_after_correction else o.eps / sqrt(c2)))


def nadam(g: Any, t: int, s: SimpleNamespace, o: SimpleNamespace) -> Any:
    b1, b2 = update_averages(g, s, o)

    def momentum(step: int) -> Any:
        return b1 * (1 - mpf(0.96) ** (step * o.momentum_decay) / 2) if o.momentum_schedule else b1

    now, then = momentum(t), momentum(t + 1)
    s.product *= now
    m = then * s.m / (1 - s.product * then) + (1 - now) * g / (1 - s.product)
    return m / (sqrt(s.v / (1 - b2**t)) + o.eps)


DIRECTIONS = {
    "sgd": sgd,
    "adam": adam,
    "adamw": adam,
    "rmsprop": rmsprop,
    "adagrad": adagrad,
    "radam": radam,
    "nadam": nadam,
}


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
