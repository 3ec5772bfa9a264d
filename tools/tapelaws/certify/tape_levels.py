"""The four levels, for one tape."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapelaws.certify.judging import Reading, alike, fitted, telling_share, within
from tapelaws.certify.ties import are_shares_judged, broken_shares
from tapelaws.checking.graded import Verdict
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws.chain import as_sweep, chained
from tapelaws.laws.derivative_bounds import by_any_rules
from tapelaws.laws.enclosures import Enclosure, enclosure
from tapelaws.laws.expect import Place, Violation, expect, expect_none
from tapelaws.laws.twins import leaf, passes, the_backward
from tapelaws.model.balls import Ball
from tapelaws.model.cases import Backward, Node, TapeCase, TapeResult
from tapelaws.model.error_models import ErrorModel
from tapelaws.model.tensors import Array
from tapelaws.ops.registry import op_of
from tapelaws.strategies.tape_samples import with_cotangents_as_factors

_READ_AS = {"jvp": "tangent", "hvp": "hvp"}


def owed(case: TapeCase, result: TapeResult) -> list[Reading]:
    """The outputs' values, oldest first, the leaves' gradients, and then any tangent and products."""
    readings = _readings(case, result, faults := list[Violation]())
    expect_none(faults)
    return readings


def _readings(case: TapeCase, result: TapeResult, faults: list[Violation]) -> list[Reading]:
    size, sizes = len(case.nodes), (len(result.values), len(result.grads))
    expect(
        sizes == (size, size),
        f"the tape has {size} nodes, but there are {sizes[0]} values and {sizes[1]} grads",
    )
    tensors = [("value", k, result.values[k]) for k in sorted({step.output for step in passes(case)})]
    tensors += [("gradient", k, result.grads[k]) for k, node in enumerate(case.nodes) if node.op == "leaf"]
    if case.jvp:
        tensors.append(("tangent", case.jvp.output, result.tangent))
    if case.hvp:
        expect(
            len(products := result.hvp or ()) == size,
            f"the tape has {size} nodes, but hvp has {len(products)}",
        )
        tensors += [("hvp", k, products[k]) for k, node in enumerate(case.nodes) if node.op == "leaf"]
    shape_of = shapes_of(case)
    return [
        one
        for what, k, x in tensors
        for one in fitted(Place(what, k), x, shape_of[k], case.dtypes[k], faults)
    ]


def with_bounds(
    case: TapeCase, readings: list[Reading], balls: Enclosure, model: ErrorModel
) -> list[tuple[Reading, Ball]]:
    bounds: dict[str, Any] = {"value": balls.values, "gradient": balls.grads}
    bounds |= {_READ_AS[name]: by_any_rules(case, name, model) for name in case.directions}
    return [(one, bounds[one.what][one.index]) for one in readings]


def correct(subject: Subject, case: TapeCase) -> Verdict:
    result, balls, faults = subject.answer(case), enclosure(case, subject.model), list[Violation]()
    readings = _readings(case, result, faults)
    pairs = with_bounds(case, readings, balls, subject.model)
    has_products = any(node.args and op_of(node).samples.spanning for node in case.nodes)
    share = telling_share({case.dtype, *case.dtypes, *[subject.model.arithmetic.name] * has_products})
    verdict = within(pairs, faults, owes_infinities(case), share)
    faults += broken_shares(case, readings, subject.model)
    if are_shares_judged(case):  # A tie leaves each gradient open, and their sum is what is owed.
        verdict = replace(verdict, conclusive=within(pairs[:1], [], share=share).conclusive)
    expect_none(_earlier(case, result, balls) + faults if faults else [])
    return verdict if readings else Verdict(conclusive=False)


def owes_infinities(case: TapeCase) -> bool:
    """Only a lone op with a mask does. Any other may be a product with ones and zeros, which gives NaN."""
    computed = [node for node in case.nodes if node.args]
    return len(computed) == 1 and bool(op_of(computed[0]).samples.mask)


def _earlier(case: TapeCase, result: TapeResult, balls: Enclosure) -> list[Violation]:
    """The oldest wrong value, where the backend gives more values than it owes."""
    given = [
        (Reading("value", k, value), ball)
        for k, (value, ball) in enumerate(zip(result.values, balls.values, strict=True))
        if isinstance(value, np.ndarray)
        and (value.shape, value.dtype.name) == (ball.shape, case.dtypes[k])
        and case.nodes[k].args
    ]
    within(given, faults := list[Violation]())
    return faults[:1]


def repeatable(subject: Subject, case: TapeCase) -> Verdict:
    first = _readings(case, subject.answer(case), faults := list[Violation]())
    if faults:  # A wrong shape or dtype belongs to `correct`.
        return Verdict(conclusive=False)
    return alike(owed(case, subject.run(case)), first, "its own first answer")


def bitwise(subject: Subject, case: TapeCase) -> Verdict:
    return alike(owed(case, subject.answer(case)), owed(case, REFERENCE.run(case)), "the reference")


def ordered(subject: Subject, case: TapeCase) -> Verdict:
    """Each node is asked alone, and `chained` puts the answers together."""
    values: list[Array] = []

    def alone(node: Node, g: Array | None) -> list[Array]:
        """The node's value, and then what it sends each operand."""
        count = len(node.args)
        nodes = (*(leaf(values[arg]) for arg in node.args), replace(node, args=tuple(range(count))))
        one_op = with_cotangents_as_factors(
            replace(case, nodes=nodes, steps=(Backward(count, g),)), subject.scope
        )
        return [one.tensor for one in owed(one_op, subject.run(one_op))[: 1 + count]]

    def sent(node: Node, g: Array) -> list[tuple[int, Array]]:
        return list(zip(node.args, alone(node, g)[1:], strict=True)) if node.args else []

    if len(case.steps) != 1 or case.directions:
        return Verdict(conclusive=False)
    for node in case.nodes:
        values.append(alone(node, None)[0] if node.args else node.fields["value"])
    sweep = as_sweep(the_backward(case), values)
    grads = chained([partial(sent, node) for node in case.nodes], sweep.slots, sweep.count)
    got, expected = owed(case, subject.answer(case)), owed(case, TapeResult(values, grads))
    return alike(got, expected, "its own one-op results, in the chain rule's order", signed_zeros=False)
