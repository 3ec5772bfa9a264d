import math
from functools import singledispatch
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.enclosed import Enclosed
from tapelaws.model.optimizers.newton_schulz_bound import around_orthogonalised
from tapelaws.model.optimizers.options import below_one, floor, one_of
from tapelaws.model.optimizers.parts import power
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.ranges import count
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Array, Shape

MOST_ITERATIONS = 99
_FLAGS = ("maximize", "bias_correction", "momentum_as_sum", "eps_added", "inputs_first", "any_rank")
_IN_ITS_DTYPE = {"eps_added": True, "bfloat16_iteration": "never"}


def _iterations(name: str, value: Any) -> int:
    if count(name, value) > MOST_ITERATIONS:
        raise InvalidArgument(f"{name} must be at most {MOST_ITERATIONS}, not {value!r}")
    return int(value)


@singledispatch
def orthogonalised(u: Any, o: Options) -> Any:
    """Newton-Schulz iterations on the wide orientation, which bring each singular value near 1."""
    norm, (a, b, c) = np.sqrt(o.sum(u * u, [0, 1])), o.ns_coefficients
    x: Array = u / (norm + o.eps if o.eps_added else np.maximum(norm, o.eps))
    is_tall = x.shape[0] > x.shape[1]
    x = x.T if is_tall else x
    for _ in range(o.ns_steps):
        gram = o.matmul(x, x.T)
        x = o.matmul(o.matmul(gram, gram) * c + gram * b, x) + x * a
    return x.T if is_tall else x


@orthogonalised.register
def _(u: Enclosed, o: Options) -> Enclosed:
    """Followed element by element, a ball would grow tenfold in each iteration."""
    return Enclosed(around_orthogonalised(u.ball, o.plain))


def shape_factor(shape: Shape, o: Options) -> float:
    outputs, inputs = shape[:-3:-1] if o.inputs_first else shape[-2:]
    if o.adjust_lr_fn == "match_rms_adamw":
        return 0.2 * math.sqrt(max(outputs, inputs))
    return 1.0 if o.adjust_lr_fn == "unscaled" else math.sqrt(max(1, outputs / inputs))


@record(
    "Muon",
    defaults={"weight_decay": 0.1, "momentum": 0.95, "nesterov": True, "eps": 1e-7, "adjust_lr_fn": None}
    | {"ns_coefficients": (3.4445, -4.775, 2.0315), "ns_steps": 5},
    ours=dict.fromkeys(_FLAGS, False) | {"decoupled_weight_decay": True, "bfloat16_iteration": "products"},
    dialects={
        "optax": _IN_ITS_DTYPE
        | {"weight_decay": 0.0, "eps": 1e-8, "bias_correction": True, "inputs_first": True},
        "mlx": _IN_ITS_DTYPE | {"weight_decay": 0.01, "decoupled_weight_decay": False, "any_rank": True},
        "keras": _IN_ITS_DTYPE
        | {"weight_decay": 4e-3, "momentum_as_sum": True, "adjust_lr_fn": "match_rms_adamw"},
    },
    checks={
        "momentum": below_one,
        "eps": floor,
        "ns_steps": _iterations,
        "adjust_lr_fn": one_of(None, "original", "match_rms_adamw", "unscaled"),
        "bfloat16_iteration": one_of("never", "products", "throughout"),
    },
    buffers=("m",),
    is_elementwise=False,
    needs_matrices=True,
    is_coarse=lambda o, arithmetic: o.bfloat16_iteration != "never" or arithmetic == "tf32",
    in_training={"adjust_lr_fn": "match_rms_adamw"},
    values_to_try={
        "momentum": (0.5, 0.9, 0.0),
        "adjust_lr_fn": ("match_rms_adamw", "original"),
        "ns_coefficients": ((1.5, -0.5, 0.0), (1.875, -1.25, 0.375)),
        "ns_steps": (1, 2, 3),
        "bfloat16_iteration": ("never", "throughout"),
    },
    telling_values={"ns_steps": (1, 1, 2)},
    shapes_to_try=((1, 3), (3, 1), (1, 1), (2, 3), (3, 2), (2,), (2, 1, 3)),
)
def muon(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Muon keeps an average m of g, and descends along a matrix that has the singular vectors of m, or with
    Nesterov those of a blend of m and g, and singular values near 1."""
    now, following = (1 - power(o.momentum, step) if o.bias_correction else 1.0 for step in (t, t + 1))
    share = 1.0 if o.momentum_as_sum else 1 - o.momentum
    m = kept["m"] = kept.get("m", np.zeros_like(g)) * o.momentum + g * share
    u: Array = m * (o.momentum / following) + g * (share / now) if o.nesterov else m * (1 / now)
    if u.ndim < 2 or u.size == 0:
        return p - u * lr
    direction: Array = orthogonalised(u.reshape(u.shape[0], -1), o).reshape(u.shape)
    return p - direction * (lr * shape_factor(u.shape, o))


@muon.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    """By the singular value decomposition, in which an iteration is a polynomial of each singular value."""
    beta, (a, b, c) = o.momentum, o.ns_coefficients
    g = g if o.momentum_as_sum else g * (1 - beta)
    s.m = s.m * beta + g
    m, ahead, g = (x / (1 - beta**k * o.bias_correction) for x, k in ((s.m, t), (s.m, t + 1), (g, t)))
    u = np.asarray(ahead * beta + g if o.nesterov else m)
    if u.ndim < 2:
        return u
    left, values, right = mpmath.svd_r(mpmath.matrix(u.reshape(len(u), -1).tolist()))
    norm = mpmath.norm(values)
    values = list(values / (norm + o.eps if o.eps_added else max(norm, o.eps)))
    for _ in range(o.ns_steps):
        values = [a * x + b * x**3 + c * x**5 for x in values]
    return np.reshape((left * mpmath.diag(values) * right).tolist(), u.shape) * shape_factor(u.shape, o)
