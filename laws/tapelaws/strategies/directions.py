"""Tapes with tangents."""

from collections.abc import Sequence
from dataclasses import replace

from hypothesis import strategies as st

from tapelaws.model.cases import Backward, Direction, TapeCase
from tapelaws.ops.registry import OPS
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import APART, DISTRIBUTIONS, EXACT, Distribution
from tapelaws.strategies.recipes import composite
from tapelaws.strategies.scope import EVERYTHING, Scope
from tapelaws.strategies.tape_samples import alone_on_leaves

# Among the corners is an exponent of -2^63, whose derivative has one that no field can hold.
_NO_CORNERS = replace(EVERYTHING, corners=False)


def _grown(draw: st.DrawFn, distributions: Sequence[Distribution], most: int) -> Builder:
    builder = Builder(draw, distributions, max_elements=48, scope=_NO_CORNERS)
    if builder.distribution == EXACT:
        builder.ops = [op for op in builder.ops if op.exact]
    builder.grow(most)
    builder.join()
    return builder


def _directed(builder: Builder, name: str, output: int, *steps: Backward) -> TapeCase:
    """Some leaves have no tangent, but not all."""
    leaves = [k for k, node in enumerate(builder.nodes) if node.op == "leaf"]
    chosen = {*builder.shuffled(leaves)[:1], *(k for k in leaves if not builder.one_in(3))}
    tangents = tuple(builder.like(k) if k in chosen else None for k in range(len(builder.nodes)))
    if name == "jvp":
        return replace(builder.case(*steps), jvp=Direction(output, tangents))
    return replace(builder.case(*steps), hvp=Direction(output, tangents, builder.like(output)))


@composite
def differentiable_twice(draw: st.DrawFn) -> TapeCase:
    """One backward pass."""
    builder = _grown(draw, DISTRIBUTIONS, 8)
    return builder.case(builder.backward(len(builder.nodes) - 1))


@composite
def along_tangents(
    draw: st.DrawFn, name: str, distributions: Sequence[Distribution] = DISTRIBUTIONS
) -> TapeCase:
    """With that feature, and a backward pass from the same output."""
    builder = _grown(draw, distributions, 5)
    output = len(builder.nodes) - 1
    return _directed(builder, name, output, Backward(output, builder.like(output)))


@composite
def of_one_op(draw: st.DrawFn, scope: Scope, op: str, name: str, squared: bool) -> TapeCase:
    """If it is `squared`, even a linear op has a second derivative."""
    is_plain = OPS[op].exact and "ties" not in OPS[op].samples.hazards
    builder, output = alone_on_leaves(draw, scope, op, [EXACT, APART] if is_plain else [APART])
    return _directed(builder, name, builder.add("mul", output, output) if squared else output)
