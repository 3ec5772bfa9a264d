"""That the ops compute what they mean, and that the VJPs are derivatives at all. The oracle is mpmath."""

from collections.abc import Callable

import mpmath
import numpy as np

from tapelaws.laws.expect import Mismatch, Place, Unjudged, expect
from tapelaws.laws.meanings import BITS, NOISE, derivatives, true_value
from tapelaws.laws.registry import add_law, law
from tapelaws.laws.twins import operands, the_cotangent
from tapelaws.model.backend import Backend
from tapelaws.model.balls import SECOND_ORDER, Precision
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Slot
from tapelaws.ops.bounds import bounded
from tapelaws.ops.record import Op
from tapelaws.ops.registry import computed, for_each_op, op_of
from tapelaws.strategies.numbers import EXACT, MODERATE, SATURATING
from tapelaws.strategies.scope import Scope
from tapelaws.strategies.single_ops import every_magnitude, one_op, smooth_points

MAX_ELEMENTS = 16
LARGEST = 1e300
"""Beyond this, a result may overflow."""

# With at most 16 elements, each within ±3, a loss's gradient is wrong by less than this, in units of |g|
# times the unit roundoff. mse_loss: its terms total at most 12 |g|, and each passes through 4 roundings
# and at most 16 additions: 240. cross_entropy: lp is wrong by at most 6 (z) + 6 + 2 + 15 (the sum of exp)
# + 6 (log) + 9 (the subtraction), which exp makes relative, and 6 more units follow: 50.
ROUNDINGS = 256

# The worst of the smooth ops is layer_norm. Its scale is at most 1 / sqrt(1e-5) < 2^9, and enters twice: it
# magnifies the error of the mean, and then that of the gradient. Terms stay below 2^5, and an element passes
# through fewer than 2^7 roundings of 2^-53. So 2^(18 + 5 + 7 - 53).
SMOOTH_ERROR = 2.0**-23

# Each of the other ops is held to its derivative by its law `meaning`.
_OURS = [op for op in computed() if op.is_built_in and op.is_differentiable and op.has_kernel]
POLYNOMIAL = [op.name for op in _OURS if op.exact and "ties" not in op.samples.hazards]
LOSSES = [op.name for op in _OURS if op.samples.group == "losses"]
SMOOTH = [op.name for op in _OURS if op.name not in POLYNOMIAL + LOSSES]


def expect_derivatives(backend: Backend, case: TapeCase, within: Callable[[int, int], float]) -> None:
    """`within` gives the tolerance of a node's element. Where that is not finite, the gradient still must be.
    An empty slot reads as zeros."""
    grads, tolerances = backend.run(case).grads, []
    try:
        true = list(derivatives(case))
    except ZeroDivisionError:
        raise Unjudged("its meaning divides by zero here, as a mean of nothing does") from None
    for k, element, derivative, noise in true:
        if not abs(derivative) < LARGEST:
            continue
        got = 0.0 if (grad := grads[k]) is None else float(grad.flat[element])
        complaint = (
            f"the derivative at node {k}, element {element} is {derivative!r}, but the gradient is {got!r}"
        )
        tolerances.append(within(k, element))
        expect(abs(got - derivative) < tolerances[-1] + noise, complaint)
    if tolerances and not np.isfinite(tolerances).any():
        raise Unjudged("the bound of its gradient says nothing here")


@law(
    "calculus.exact",
    given=one_op(*POLYNOMIAL, distributions=[EXACT], max_elements=MAX_ELEMENTS),
    examples=200,
)
def exact(backend: Backend, case: TapeCase) -> None:
    """On small non-zero integers, where nothing rounds, the VJP of each polynomial op, each op that moves
    elements, and `relu` equals the derivative."""
    expect_derivatives(backend, case, lambda *_: 0)


@law("calculus.losses", given=one_op(*LOSSES, distributions=[MODERATE], max_elements=MAX_ELEMENTS))
def losses(backend: Backend, case: TapeCase) -> None:
    """The VJP of each loss is the derivative, to within the sum of its roundings."""
    unit_roundoff = float(np.finfo(case.dtype).eps) / 2
    expect_derivatives(backend, case, lambda *_: ROUNDINGS * unit_roundoff * abs(the_cotangent(case)).max())


@law("calculus.smooth", given=smooth_points(*SMOOTH, max_elements=8), examples=150)
def smooth(backend: Backend, case: TapeCase) -> None:
    """In float64, away from poles and ties, the VJP of every other op is the derivative, to within the sum of
    its roundings."""
    expect_derivatives(backend, case, lambda *_: SMOOTH_ERROR)


def expect_value(case: TapeCase, got: Slot, true: Array, within: Array) -> None:
    place = Place("value", len(case.nodes) - 1)
    expect(got is not None and got.shape == true.shape, f"{place} does not have shape {list(true.shape)}")
    assert got is not None
    for element, (mine, right, bound) in enumerate(zip(got.flat, true.flat, within.flat, strict=True)):
        if abs(right) < LARGEST and not abs(float(mine) - right) < bound:
            raise Mismatch(place, true.astype(np.float64), got, element=element, bound=float(bound))


def is_within_an_ulp(backend: Backend, case: TapeCase) -> None:
    with mpmath.workprec(BITS):
        true = true_value(case)
        is_real = np.array([x.imag == 0 for x in true])
        true = np.where(is_real, true, np.inf)
        ulps = np.spacing(abs(true.astype(np.float64)))
        expect_value(case, backend.run(case).values[-1], true, ulps)


def is_within_its_bound(backend: Backend, case: TapeCase) -> None:
    node, precision = case.nodes[-1], Precision.rounding(case.dtype, rescaled=True)
    value, vjp = bounded(op_of(node), list(map(precision.given, operands(case))), node.fields)
    sent = [(node.args[position], part) for position, part in vjp(precision.given(the_cotangent(case)))]
    totals = {k: sum((part for target, part in sent if target == k), precision.given(0)) for k in node.args}
    radii = {k: np.broadcast_to(ball.rad, case.nodes[k].fields["value"].shape) for k, ball in totals.items()}
    try:
        with mpmath.workprec(BITS):
            true = true_value(case)
            true.astype(np.float64)  # It raises unless all are real.
            expect_value(case, backend.run(case).values[-1], true, value.rad * SECOND_ORDER + NOISE)
        expect_derivatives(
            backend, case, lambda k, element: radii[k].flat[element] * SECOND_ORDER if k in radii else 0
        )
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Unjudged(f"its meaning has no real value here: {type(error).__name__}: {error}") from None
    if value.mid.size and not value.is_bounded.any():
        raise Unjudged("its bound says nothing here")


@for_each_op
def _(op: Op) -> None:
    name = f"meaning.{op.name}"
    if op.body:
        statement = f"The value and gradients of `{op.name}` are within its bound of those of its meaning."
        add_law(
            name,
            statement,
            smooth_points(op.name, max_elements=8, distributions=[SATURATING]),
            is_within_its_bound,
            examples=30,
        )
    elif op.has_a_meaning_law:
        given = every_magnitude(op.name, scope=Scope(("float64",)), size=128)
        statement = f"In float64, `{op.name}` is within 1 ulp of the true value, at every magnitude."
        add_law(name, statement, given, is_within_an_ulp, examples=20)
