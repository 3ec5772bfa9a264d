"""The laws that every op has, to the bit. They are made from its record, a user's op's too.

S(t) undoes a broadcast: it is t itself if that has the operand's shape, and otherwise one sum for each
element.
"""

import inspect

from tapelaws.laws.chain import constants
from tapelaws.laws.expect import expect_grads, expect_values
from tapelaws.laws.log import accumulate
from tapelaws.laws.primitives import ByTheLaws
from tapelaws.laws.registry import add_law
from tapelaws.laws.sums import Order
from tapelaws.laws.twins import operands, the_sweep
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.ops.record import Op
from tapelaws.ops.registry import for_each_op, op_of
from tapelaws.strategies.single_ops import one_op, one_op_with_slots


def has_its_value(backend: Backend, case: TapeCase) -> None:
    node = case.nodes[-1]
    value = ByTheLaws(Order(case.dtype, case.profile)).value(op_of(node), operands(case), node.fields)
    expect_values(backend.run(case), {len(case.nodes) - 1: value})


def sends_its_contributions(backend: Backend, case: TapeCase) -> None:
    """Exactly these, one after another, into slots that may be full."""
    node, slots = case.nodes[-1], list(the_sweep(case).slots)
    _, vjp = ByTheLaws(Order(case.dtype, case.profile)).recorded(op_of(node), operands(case), node.fields)
    assert slots[-1] is not None
    for position, contribution in vjp(slots[-1]):
        slots[node.args[position]] = accumulate(slots[node.args[position]], contribution)
    frozen = constants(case)
    expect_grads(backend.run(case), [None if k in frozen else slot for k, slot in enumerate(slots)])


def what_it_sends(op: Op) -> str:
    if not op.is_differentiable:
        return "nothing."
    if op.vjp:
        return inspect.getdoc(op.vjp) or "what its derivative gives."
    return "each operand all that a sweep through its body brings there."


@for_each_op
def _(op: Op) -> None:
    name, cases = op.name, op.samples.cases
    add_law(f"value.{name}", f"`{name}`: {op.statement}", one_op(name), has_its_value, cases)
    sends = f"`{name}` sends {what_it_sends(op)}"
    add_law(f"vjp.{name}", sends, one_op_with_slots(name), sends_its_contributions, cases)
