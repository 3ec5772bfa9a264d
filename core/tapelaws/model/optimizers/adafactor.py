import math
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.options import below_one, floor, several
from tapelaws.model.optimizers.parts import average, shrunk
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.ranges import number
from tapelaws.model.tensors import Array, Shape, finfo

_ADDED = {"eps": (1e-30, 1e-3), "eps_added": True}
_FLAGS = ("eps_added", "factor_longest_axes", "ignores_lr", "warmup_init", "scale_after_decay")


def factored_axes(shape: Shape, o: Options) -> list[int]:
    """The axes of the rows and of the columns, or none."""
    axes = sorted(range(len(shape)), key=lambda axis: shape[axis] if o.factor_longest_axes else axis)[-2:]
    is_factored = len(axes) == 2 and min(shape[axis] for axis in axes) >= o.min_dim_size_to_factor
    return sorted(axes) if is_factored else []


def _buffer_shapes(shape: Shape, o: Options) -> dict[str, Shape | None]:
    means = [(*shape[:axis], 1, *shape[axis + 1 :]) for axis in factored_axes(shape, o)]
    return {"v": means[1], "columns": means[0]} if means else {"v": shape, "columns": None}


def first_eps(o: Options) -> Any:
    return float(finfo(o.dtype).eps) if o.eps[0] is None else o.eps[0]


def _mean(x: Array, axis: int, o: Options) -> Any:
    return o.sum(x, [axis]) / x.shape[axis]


def _rms(x: Array, o: Options) -> Any:
    return np.sqrt(o.sum(x * x, range(x.ndim)).item() / x.size).item()


def relative_rate(t: int, lr: float, o: Options) -> Any:
    if not o.relative_step:
        return lr
    return min(1e-6 * t if o.warmup_init else 0.01 if o.ignores_lr else lr, 1 / math.sqrt(t))


def _normalised(g: Array, kept: Buffers, t: int, o: Options) -> Any:
    """The roots come before the product, which may underflow without them."""
    added, least = (first_eps(o), 0.0) if o.eps_added else (0.0, first_eps(o))
    squares, decay = g * g + added, 1 - o.real_power(float(t), o.beta2_decay)
    if not (axes := factored_axes(g.shape, o)):
        return g / np.maximum(np.sqrt(average(kept, "v", squares, decay)), least)
    rows = average(kept, "v", _mean(squares, axes[1], o), decay)
    columns = average(kept, "columns", _mean(squares, axes[0], o), decay)
    shares = rows / np.maximum(_mean(rows, axes[0], o), least)
    return g / np.maximum(np.sqrt(shares) * np.sqrt(columns), least)


@record(
    "Adafactor",
    lr=1e-2,
    defaults={"beta2_decay": -0.8, "eps": (None, 1e-3), "d": 1.0},
    ours=dict.fromkeys(("decoupled_weight_decay", "relative_step", "scale_parameter"), True)
    | dict.fromkeys((*_FLAGS, "decay_with_step_size"), False)
    | {"momentum": 0.0, "min_dim_size_to_factor": 0},
    dialects={
        "optax": _ADDED
        | {"relative_step": False, "decay_without_lr": True}
        | {"factor_longest_axes": True, "min_dim_size_to_factor": 128},
        "mlx": {**_ADDED, "ignores_lr": True, "decay_with_step_size": True},
        "keras": {**_ADDED, "lr": 1e-3, "scale_after_decay": True},
    },
    checks={
        "beta2_decay": partial(number, least=-math.inf, most=0),
        "eps": several(lambda name, eps: None if eps is None else floor(name, eps), floor),
        "d": partial(number, least=1),
        "momentum": below_one,
    },
    buffers=("velocity", "v", "columns"),
    buffer_shapes=_buffer_shapes,
    decays_itself=True,
    is_elementwise=False,
    values_to_try={
        "beta2_decay": (-0.5, -1.0),
        "eps": ((0.1, 1.0), (1.0, 1e-3), (1e-3, 4.0), (None, 0.1)),
        "d": (2.0, 1.25),
        "momentum": (0.5, 0.9),
        "min_dim_size_to_factor": (2, 3),
    },
    shapes_to_try=((3,), (2, 3), (), (4, 3), (2, 4, 3), (4, 2, 3), (17,)),
)
def adafactor(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adafactor divides g by the root of an average of g * g, of which a matrix keeps only the means of its
    rows and columns. It clips that to an RMS of d, and scales it by the parameter's own RMS."""
    if g.size == 0:
        return p
    size = relative_rate(t, lr, o)
    if o.scale_parameter:
        size = size * np.maximum(_rms(shrunk(p, lr, o) if o.scale_after_decay else p, o), o.eps[1]).item()
    u = _normalised(g, kept, t, o)
    descent: Array = u * (size / np.maximum(_rms(u, o) / o.d, 1.0).item())
    if o.momentum != 0:
        descent = descent * (1 - o.momentum)
        descent = kept["velocity"] = (
            kept["velocity"] * o.momentum + descent if "velocity" in kept else descent
        )
    return shrunk(p, size if o.decay_with_step_size else lr, o) - descent


@adafactor.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    """The average is kept whole here, and factored only when it is used."""

    def rms(x: Any) -> Any:
        return mpmath.sqrt(np.mean(x * x))

    def decay(lr: Any) -> Any:
        return o.weight_decay * (1 if o.decay_without_lr else lr) if o.decoupled_weight_decay else 0

    g, eps = np.asarray(g), mpmath.mpf(2.0**-52 if o.eps[0] is None else o.eps[0])
    least, beta = 0 if o.eps_added else eps, 1 - t**o.beta2_decay
    v = s.v = s.v * beta + (g * g + (eps - least)) * (1 - beta)
    if axes := factored_axes(g.shape, o):
        columns, rows = (v.mean(axis, keepdims=True) for axis in axes)
        v = rows * columns / np.maximum(v.mean(tuple(axes), keepdims=True), least)
    u = g / np.maximum(v, least**2) ** 0.5
    scale = max(rms(s.p * (1 - decay(s.lr)) if o.scale_after_decay else s.p), o.eps[1])
    size = relative_rate(t, s.lr, o) * (scale if o.scale_parameter else 1)
    s.velocity = s.velocity * o.momentum + u * (size * (1 - o.momentum) / max(1, rms(u) / o.d))
    return s.velocity + s.p * decay(size if o.decay_with_step_size else s.lr)
