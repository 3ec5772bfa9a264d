"""How one framework says each thing that a case may ask for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase

# Python's operators, and NumPy's methods, which most frameworks share.
COMMON_OPS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "pow": "{0} ** {exponent}",
    "matmul": "{0} @ {1}",
    "reshape": "{0}.reshape({shape})",
    "slice": "{0}[{leading}{start}:{stop}:{step}]",
}
# The limits of a framework whose pools have only a kernel, a stride and a padding.
PLAIN_POOLS = {
    "max_pool": {"fields": {"ceil_mode": [False], "dilation": [1]}},
    "avg_pool": {"fields": {"ceil_mode": [False], "count_include_pad": [True]}},
}

_FUNCTIONS = ("sqrt", "exp", "log", "tanh", "abs", "sign", "reciprocal", "sin", "cos", "log1p", "expm1")


def numpy_ops(module: str) -> dict[str, str]:
    """For a module that copies NumPy's functions."""
    return {
        **COMMON_OPS,
        **{op: f"{module}.{op}({{0}})" for op in _FUNCTIONS},
        **{op: f"{module}.{op}({{0}}, {{1}})" for op in ("maximum", "minimum", "power")},
        **{
            op: f"{module}.{op}({{0}}, axis={{axes}}, keepdims={{keepdims}})"
            for op in ("sum", "mean", "max", "min", "prod")
        },
        **{op: f"{module}.{op}({{0}}, {{1}}).astype({{0}}.dtype)" for op in ("less", "less_equal", "equal")},
        "var": f"{module}.var({{0}}, axis={{axes}}, keepdims={{keepdims}}, ddof={{correction}})",
        "cumsum": f"{module}.cumsum({{0}}, axis={{axis}})",
        "clamp": f"{module}.clip({{0}}, {{min}}, {{max}})",
        "tril": f"{module}.tril({{0}}, {{diagonal}})",
        "cast": f"{{0}}.astype(getattr({module}, {{dtype}}))",
        "where": f"{module}.where({{0}} != 0, {{1}}, {{2}})",
        "broadcast_to": f"{module}.broadcast_to({{0}}, {{shape}})",
        "matmul_nt": f"{{0}} @ {module}.swapaxes({{1}}, -1, -2)",
        "transpose": f"{module}.transpose({{0}}, {{axes}})",
        "concat": f"{module}.concatenate([{{all}}], axis={{axis}})",
    }


@dataclass(frozen=True)
class Adapter:
    hello: Hello
    libraries: tuple[str, ...]
    imports: str
    ops: Mapping[str, str] = field(default_factory=dict)
    """Templates of the operands, `all` of them, the fields, and `leading`, which is ":, " for each axis
    before `axis`. Or else the source of a function, named as the op is, of the operands and the fields."""
    gradients: str = ""
    """Defines `gradients(forward, leaves, constants, seeds)`, from NumPy arrays to the outputs and the
    leaves' gradients."""
    optimizer: Callable[[OptimizerCase], str] | None = None
    """Source that follows `params = [...]`, a list of NumPy arrays. It defines `read()`, which gives them
    back, and a function for each call: `step(grads)`, `set_lr(lr)`, `reload()` and `reset()`. With a scaler,
    `scale()` too."""
    for_dtype: Mapping[str, str] = field(default_factory=dict)
    """An expression for a context in which the framework computes in that dtype."""
    derivatives: Mapping[str, str] = field(default_factory=dict)
    """By feature, the source of `jvp(function, leaves, tangents)` or of `hvp(function, leaves, cotangent,
    tangents)`, on NumPy arrays. With these, the imports define `tensor`, which makes one of an array."""
    arithmetic: Callable[[], str] = lambda: "ieee"
    """That of its device and settings. It is asked once the imports have run."""
    trial: str = ""
    """An expression of a 16-bit array `x`. If it raises, the device or its compiler lacks that dtype."""
    beneath: Callable[[], tuple[str, ...]] = tuple
    """More libraries, which are known only once the imports have run."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """A user's objects that the source names."""
    given_as: str = ""
    """Source that defines those, for a script."""
