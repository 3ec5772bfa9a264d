"""The balls around a tangent or a Hessian-vector product."""

from dataclasses import replace

import numpy as np

from tapelaws.laws.enclosures import enclosure, recorded
from tapelaws.model.balls import Ball, Precision
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.error_models import DEFAULT_MODEL, ErrorModel, narrowing_to
from tapelaws.model.tensors import HALF_DTYPES, widened, widened_dtype
from tapelaws.ops.interpreter import Vjp
from tapelaws.ops.tape_tracing import StepByStep, differentiated

# Frameworks have other rules for forward mode and second order than the transposes of ours, with other terms
# that cancel. So each element is allowed this many times the widest radius of its tensor,
OTHER_RULES = 4
# and so many roundings of a term of the inputs' size, as when the slope of expm1 is y + 1.
CANCELLED_ROUNDINGS = 64
SMOOTH = 2.0**-10
"""Away from a kink, the radius of what a node sends is within this share of its mass."""
SMOOTH_IN_FEWER_BITS = 2.0**-2
# The figures above are mostly for the ulps of functions, which do not grow in 16 bits.
OTHER_RULES_IN_16_BITS = 1
CANCELLED_IN_16_BITS = 4


def as_traced(case: TapeCase, name: str, model: ErrorModel = DEFAULT_MODEL) -> dict[int, Ball]:
    """By node: of the derivative as our own backends compute it, in any order of its sums, and in 16 bits
    with each of its steps rounded."""
    direction = case.directions[name]
    gradient, read = differentiated(case, name, direction, StepByStep)
    passes = tuple(Backward(k, tangent) for k, tangent in gradient.along(direction.tangents))
    grads = enclosure(replace(gradient.case, steps=passes), model).grads
    balls = {k: grads[source] for k, source in read.items()}
    for k, node in enumerate(case.nodes if name == "hvp" else ()):
        if node.op == "leaf" and k not in balls:
            balls[k] = Precision.of_integers(case.dtype).given(np.zeros(node.fields["value"].shape))
    return balls


def by_any_rules(case: TapeCase, name: str, model: ErrorModel = DEFAULT_MODEL) -> dict[int, Ball]:
    """Nothing is known if a value may not be finite, or lies near a kink, where each backend may choose."""
    direction = case.directions[name]
    with np.errstate(all="ignore"):
        is_smooth = _has_smooth_values(case, model)
        if is_smooth and name == "hvp":
            is_smooth = not _compares_a_tie(differentiated(case, name, direction, StepByStep)[0].case, model)
        scale = max((abs(widened(t)).max(initial=0) for t in direction.tangents if t is not None), default=0)
        scale *= 1 if direction.seed is None else abs(widened(direction.seed)).max(initial=0)
        unit = max(np.finfo(widened_dtype(dtype)).eps for dtype in {*case.dtypes}) / 2
        narrow = max((to.unit for to in map(narrowing_to, {*case.dtypes}) if to), default=0)

        def with_slack(ball: Ball) -> Ball:
            slack = (OTHER_RULES_IN_16_BITS if narrow else OTHER_RULES) * ball.rad.max(initial=0)
            slack += CANCELLED_ROUNDINGS * unit * model.arithmetic.rounding * scale
            slack += CANCELLED_IN_16_BITS * narrow * scale
            if abs(ball.mid).max(initial=0) < unit * scale:  # It is zero but for the roundings of `mid`.
                ball = ball.zeros().widened(ball.size)
            is_exact = not (ball.precision.unit or ball.rad.any())
            return (ball if is_exact else ball.widened(slack)).only_where(np.asarray(is_smooth))

        return {k: with_slack(ball) for k, ball in as_traced(case, name, model).items()}


def _entries(case: TapeCase, model: ErrorModel) -> list[tuple[Ball, Vjp[Ball]]]:
    return recorded(case, Precision.rounding(case.dtype, rescaled=True, model=model))


def _is_smooth(y: Ball, vjp: Vjp[Ball]) -> bool:
    """A kink shows as a wide VJP."""
    p = y.precision
    share = SMOOTH_IN_FEWER_BITS if p.storage or p.model.arithmetic.name != "ieee" else SMOOTH
    g = p.given(np.random.default_rng(0).uniform(1, 2, y.shape))
    return all((sent.rad <= share * max(sent.mass.max(initial=0), 1)).all() for _, sent in vjp(g))


def _has_smooth_values(case: TapeCase, model: ErrorModel) -> bool:
    """A slight kink shows only beside roundings as fine as float32's."""
    is_coarse = model.arithmetic.name != "ieee" or not {*case.dtypes}.isdisjoint(HALF_DTYPES)
    models = [model, ErrorModel(stores_each_step=False)] if is_coarse else [model]
    return all(y.is_bounded.all() and _is_smooth(y, vjp) for one in models for y, vjp in _entries(case, one))


def _compares_a_tie(traced: TapeCase, model: ErrorModel) -> bool:
    """A kink of the second order shows in the traced gradient: as an order that is in doubt, or as a special
    number that is met."""
    entries = _entries(traced, model)

    def is_tied(node: Node, y: Ball, vjp: Vjp[Ball]) -> bool:
        if node.op not in ("less", "less_equal", "equal"):
            return node.op == "clamp" and not _is_smooth(y, vjp)
        a, b = (entries[k][0] for k in node.args)
        if node.op == "equal":
            return not traced.nodes[node.args[1]].args and not b.shape and bool((y.low > 0).any())
        return bool(((a.low <= b.high) & (b.low <= a.high)).any())

    return any(is_tied(node, *entry) for node, entry in zip(traced.nodes, entries, strict=True))
