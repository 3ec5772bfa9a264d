"""Forward mode and second order. J is the output's Jacobian, and H the Hessian of ⟨cotangent, output⟩."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tapelaws.laws.derivative_bounds import as_traced
from tapelaws.laws.enclosures import enclosure
from tapelaws.laws.expect import Mismatch, Place, Unjudged, expect
from tapelaws.laws.registry import law
from tapelaws.laws.twins import the_backward, the_cotangent, with_steps
from tapelaws.model.backend import Backend
from tapelaws.model.balls import SECOND_ORDER, Ball
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Slot, same_bits
from tapelaws.ops.tape_tracing import Gradient
from tapelaws.strategies.directions import along_tangents, differentiable_twice
from tapelaws.strategies.numbers import APART, EXACT


@law("derivatives.traced_gradient", given=differentiable_twice(), examples=200)
def the_traced_gradient_has_the_bits_of_the_sweep(backend: Backend, case: TapeCase) -> None:
    """The derivatives of a tape's ops, recorded as a tape of their own, give the bits of its sweep."""
    step = the_backward(case)
    gradient, grads = Gradient(case, step.output, step.seed), backend.run(case).grads
    values = backend.run(gradient.case).values
    for k in reversed(range(len(case.nodes))):
        traced = values[gradient.of_nodes[k]] if k in gradient.of_nodes else None
        if not same_bits(grads[k], traced):
            raise Mismatch(Place("gradient", k), traced, grads[k], "its traced gradient")


def inner_product(
    exact: Sequence[Slot], computed: Mapping[int, Slot], balls: Mapping[int, Ball]
) -> tuple[Fraction, float]:
    """Of two lists of tensors, with no rounding; and how far that may be from the true one."""
    total, radius = Fraction(0), 0.0
    for k, ball in balls.items():
        if (a := exact[k]) is None:
            continue
        if not ball.is_bounded.all():
            raise Unjudged("a derivative may overflow here")
        b = np.zeros(ball.shape) if computed[k] is None else np.asarray(computed[k])
        expect(b.shape == a.shape and bool(np.isfinite(b).all()), f"node {k} has a derivative of {b!r}")
        total += sum(
            Fraction(x) * Fraction(y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
        )
        radius += float((abs(a) * ball.rad).sum()) * SECOND_ORDER
    return total, radius


def expect_equal(names: str, one: tuple[Fraction, float], other: tuple[Fraction, float]) -> None:
    expect(
        abs(one[0] - other[0]) <= one[1] + other[1], f"{names} are {float(one[0])!r} and {float(other[0])!r}"
    )


@law("derivatives.adjoint", given=along_tangents("jvp", [EXACT, APART]), examples=200)
def forward_mode_is_the_adjoint_of_the_sweep(backend: Backend, case: TapeCase) -> None:
    """⟨g, Jv⟩ = ⟨Jᵀg, v⟩: exactly on small integers, and elsewhere within the bounds of the two sides."""
    assert case.jvp
    result, output = backend.run(case), case.jvp.output
    cotangents = [the_cotangent(case)] * len(case.nodes)
    forward = inner_product(cotangents, {output: result.tangent}, as_traced(case, "jvp"))
    backward = inner_product(case.jvp.tangents, dict(enumerate(result.grads)), enclosure(case).grads)
    expect_equal("⟨g, Jv⟩ and ⟨Jᵀg, v⟩", forward, backward)


@law("derivatives.symmetric", given=along_tangents("hvp", [EXACT, APART]), examples=150)
def the_hessian_is_symmetric(backend: Backend, case: TapeCase) -> None:
    """⟨u, Hv⟩ = ⟨v, Hu⟩: exactly on small integers, and elsewhere within the bounds of the two sides."""
    assert case.hvp
    v, rng = case.hvp.tangents, np.random.default_rng(0)
    leaves = [node.fields["value"] if node.op == "leaf" else None for node in case.nodes]
    u = tuple(x if x is None else rng.integers(-3, 4, x.shape).astype(x.dtype) for x in leaves)

    def side(left: Sequence[Slot], right: tuple[Slot, ...]) -> tuple[Fraction, float]:
        assert case.hvp
        asked = replace(with_steps(case), hvp=replace(case.hvp, tangents=right))
        return inner_product(left, dict(enumerate(backend.run(asked).hvp or ())), as_traced(asked, "hvp"))

    expect_equal("⟨u, Hv⟩ and ⟨v, Hu⟩", side(u, v), side(v, u))
