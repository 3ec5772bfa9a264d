"""That the VJPs are derivatives at all. The oracle knows only what each op means, in 256-bit arithmetic."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.expect import expect
from tapelaws.laws.movement import ORIGINS, moved
from tapelaws.laws.registry import law
from tapelaws.laws.twins import the_seed
from tapelaws.laws.values import numpy_reduction
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array
from tapelaws.strategies.numbers import EXACT, MODERATE
from tapelaws.strategies.single_ops import one_op, smooth_points

_sqrt, _exp, _tanh = (np.frompyfunc(function, 1, 1) for function in (mpmath.sqrt, mpmath.exp, mpmath.tanh))


def _layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Any:
    if x.size == 0:
        return x
    d = x - x.mean(-1, keepdims=True)
    return d / _sqrt((d * d).mean(-1, keepdims=True) + eps) * weight + bias


def _cross_entropy(logits: Array, targets: tuple[int, ...]) -> Any:
    losses = [
        mpmath.log(sum(map(mpmath.exp, row))) - row[target]
        for row, target in zip(logits, targets, strict=True)
    ]
    return sum(losses) / len(losses)


POLYNOMIAL: Mapping[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda x: -x,
    "relu": lambda x: np.maximum(x, 0),
    "sum": partial(numpy_reduction, np.sum),
    "matmul": lambda a, b: a @ b,
    "matmul_nt": lambda x, w: x @ w.mT,
    **{op: partial(moved, op) for op in ORIGINS},
}
ROUNDED: Mapping[str, Callable[..., Any]] = {
    "mse_loss": lambda a, b: np.sum((a - b) ** 2) / max(np.size(a - b), 1),
    "cross_entropy": _cross_entropy,
}
SMOOTH: Mapping[str, Callable[..., Any]] = {
    "div": lambda a, b: a / b,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": np.frompyfunc(mpmath.log, 1, 1),
    "tanh": _tanh,
    "gelu": lambda x: x * (1 + _tanh((x + x**3 * 0.044715) * mpmath.sqrt(2 / mpmath.pi))) / 2,
    "pow": lambda x, exponent: x**exponent,
    "mean": partial(numpy_reduction, np.mean),
    "max": partial(numpy_reduction, np.max),
    "softmax": lambda x: _exp(x) / _exp(x).sum(-1, keepdims=True),
    "layer_norm": _layer_norm,
}
MEANINGS = {**POLYNOMIAL, **ROUNDED, **SMOOTH}
MAX_CELLS = 16

# With at most 16 cells, each within ±3, a cell of a loss's gradient is wrong by less than this, in units of
# |g| times the unit roundoff. mse_loss: its terms total at most 12 |g|, and each passes through 4 roundings
# and at most 16 additions: 240. cross_entropy: lp is wrong by at most 6 (z) + 6 + 2 + 15 (the sum of exp)
# + 6 (log) + 9 (the subtraction), which exp makes relative, and 6 more units follow: 50.
ROUNDINGS = 256

# The worst of the smooth ops is layer_norm. Its scale is at most 1 / sqrt(1e-5) < 2^9, and enters twice: it
# magnifies the error of the mean, and then that of the gradient. Terms stay below 2^5, and a cell passes
# through fewer than 2^7 roundings of 2^-53. So 2^(18 + 5 + 7 - 53).
SMOOTH_ERROR = 2.0**-23


def derivatives(case: TapeCase) -> Iterator[tuple[int, int, float]]:
    """For each cell of each leaf, the derivative of sum(seed * output), as a central difference.

    The step is 2^-80. That is exact for a quadratic, and otherwise wrong by about 2^-160.
    """
    *sources, node = case.nodes
    meaning = MEANINGS[node.op]
    precise = np.frompyfunc(lambda x: mpmath.mpf(float(x)), 1, 1)
    values = [np.array(precise(source.fields["value"]), object) for source in sources]
    seed, step = precise(the_seed(case)), mpmath.ldexp(1, -80)

    def objective(k: int, cell: int, shift: Any) -> Any:
        shifted = [value.copy() for value in values]
        shifted[k].flat[cell] += shift
        return np.sum(seed * meaning(*(shifted[arg] for arg in node.args), **node.fields))

    for k in (k for k, source in enumerate(sources) if source.op == "leaf"):
        for cell in range(values[k].size):
            with mpmath.workprec(256):
                derivative = float((objective(k, cell, step) - objective(k, cell, -step)) / (2 * step))
            yield k, cell, derivative


def expect_derivatives(backend: Backend, case: TapeCase, within: float) -> None:
    grads = backend.run(case).grads
    for k, cell, derivative in derivatives(case):
        grad = grads[k]
        got = None if grad is None else float(grad.flat[cell])
        complaint = f"the derivative at node {k}, cell {cell} is {derivative!r}, but the gradient is {got!r}"
        expect(got is not None and abs(got - derivative) <= within, complaint)


@law("calculus.exact", given=one_op(*POLYNOMIAL, climates=[EXACT], max_cells=MAX_CELLS), examples=200)
def exact(backend: Backend, case: TapeCase) -> None:
    """On small non-zero integers, where nothing rounds, the VJP of each polynomial op, each op that moves
    cells, and `relu` equals the derivative."""
    expect_derivatives(backend, case, within=0)


@law("calculus.losses", given=one_op(*ROUNDED, climates=[MODERATE], max_cells=MAX_CELLS))
def losses(backend: Backend, case: TapeCase) -> None:
    """The VJP of each loss is the derivative, to within the sum of its roundings."""
    unit_roundoff = float(np.finfo(case.dtype).eps) / 2
    expect_derivatives(backend, case, within=ROUNDINGS * unit_roundoff * abs(float(the_seed(case))))


@law("calculus.smooth", given=smooth_points(*SMOOTH, max_cells=8), examples=150)
def smooth(backend: Backend, case: TapeCase) -> None:
    """In float64, away from poles and ties, the VJP of every other op is the derivative, to within the sum of
    its roundings."""
    expect_derivatives(backend, case, within=SMOOTH_ERROR)
