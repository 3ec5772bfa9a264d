"""A ball allows each element of a tie any share of the gradient. Together the shares must be the whole."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from tapelaws.certify.judging import Reading
from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws.expect import Violation
from tapelaws.laws.twins import passes
from tapelaws.model import shapes
from tapelaws.model.balls import ULPS, Precision
from tapelaws.model.cases import TapeCase
from tapelaws.model.error_models import ErrorModel, narrowing_to
from tapelaws.model.tensors import Array, widened_dtype
from tapelaws.ops.registry import op_of

_NOUNS = {"max": "maximum"}
"""Stored waivers quote the message."""


def _cotangent_of_lone_op(case: TapeCase, k: int) -> Array | None:
    """If the tape ends at node k, with a cotangent or else with a product with one."""
    [step, *others], shape = passes(case), shapes_of(case)[k]
    if step.output == k and not others:
        return np.ones(shape) if step.seed is None else step.seed
    wiring = [(node.op, node.args) if node.args else "source" for node in case.nodes[k + 1 :]]
    if others or wiring != ["source", ("mul", (k, k + 1))] or step.output != k + 2 or step.seed is not None:
        return None
    factor: Array = case.nodes[k + 1].fields["value"]
    return factor if factor.shape == shape else None


def _lone_choice(case: TapeCase) -> tuple[int, Array] | None:
    """The node and cotangent of a lone op of finite leaves that only chooses among its operands' elements."""
    k = next((k for k, node in enumerate(case.nodes) if node.args), None)
    if k is None or not passes(case):
        return None
    op, sources = op_of(case.nodes[k]), [case.nodes[x] for x in case.nodes[k].args]
    are_known = all(x.op == "leaf" and np.isfinite(x.fields["value"]).all() for x in sources)
    if "ties" not in op.samples.hazards or not op.is_differentiable or not are_known:
        return None
    return None if (g := _cotangent_of_lone_op(case, k)) is None else (k, g)


def are_shares_judged(case: TapeCase) -> bool:
    """For each element of the cotangent, and not only for their total."""
    if not (lone := _lone_choice(case)) or case.directions:
        return False
    node, shape_of = case.nodes[lone[0]], shapes_of(case)
    group, are_alike = op_of(node).samples.group, all(shape_of[x] == lone[1].shape for x in node.args)
    return group == "sums" or (group == "elements" and are_alike)


def broken_shares(case: TapeCase, readings: Sequence[Reading], model: ErrorModel) -> Iterator[Violation]:
    if not (lone := _lone_choice(case)):
        return
    (k, g), node, op = lone, case.nodes[lone[0]], op_of(case.nodes[lone[0]])
    grads = {one.index: one.tensor for one in readings if one.what == "gradient" and one.index in node.args}
    if grads.keys() != set(node.args):
        return
    precision = Precision.rounding(widened_dtype(case.dtype), rescaled=True, model=model)
    shares = [precision.given(part).rounded(2 * ULPS["div"]) for part in grads.values()]
    if to := narrowing_to(case.dtype):
        # The count, its reciprocal and the share may each be rounded. So may a share that has become zero.
        shares = [share.widened(3 * to.unit * share.size + to.floor) for share in shares]
    whole = precision.given(g)
    if op.samples.group == "sums":
        total = shares[0].sum(shapes.reduced_axes(shares[0].mid.ndim, node.fields.get("axes")))
    elif op.samples.group == "elements" and {share.shape for share in shares} == {g.shape}:
        total = reduce(add, shares)
    else:
        total = reduce(add, (share.sum_to(()) for share in shares))
        whole = whole.sum_to(()).rounded(2 * ULPS["div"])
        whole = whole.widened(3 * to.unit * whole.mass) if to else whole
    is_apart = abs(total.mid.ravel() - whole.mid.ravel()) > total.rad.ravel() + whole.rad.ravel()
    for element in np.flatnonzero(is_apart)[:1]:
        part = f"element {element}" if whole.shape == g.shape else "all"
        yield Violation(
            f"the shares of {part} of the {_NOUNS.get(op.name, op.name)} (node {k}) sum to "
            f"{total.mid.flat[element]:g}, "
            f"and not to its gradient of {whole.mid.flat[element]:g}"
        )
