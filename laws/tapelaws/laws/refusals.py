"""Which error each invalid step raises, and that an error leaves the tape as it was."""

from typing import Any

from tapelaws.laws.expect import expect, expect_same_bits
from tapelaws.laws.registry import add_law, law
from tapelaws.laws.twins import the_backward, with_steps
from tapelaws.model import refusals
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Attempt, TapeCase
from tapelaws.strategies import invalid
from tapelaws.strategies.invalid import attempting


def expect_error(backend: Backend, case: TapeCase, error: str) -> None:
    """The attempt raises that error, and the run ends as if it had not been made."""
    result = backend.run(case)
    got = ", ".join(name or "no error" for name in result.refusals)
    expect(got == error, f"expected {error}, got {got or 'no error'}")
    unattempted = with_steps(case, *(step for step in case.steps if not isinstance(step, Attempt)))
    expect_same_bits(result, backend.run(unattempted))


def _raises(error: str, name: str, invalid_step: Any, what: str) -> None:
    statement, given = f"`{error}`: {what}", attempting(invalid_step)
    add_law(f"refusal.{name}", statement, given, lambda backend, case: expect_error(backend, case, error), 50)


_raises("RankExceeded", "rank", invalid.too_many_axes, "more than 8 axes, whatever else is wrong.")
_raises(
    "CapacityExceeded", "capacity", invalid.too_many_elements, "over 2^48 elements. No size wraps around."
)
_raises("ValueCountMismatch", "value_count", invalid.wrong_value_count, "more or fewer values than elements.")
_raises("IncompatibleBroadcast", "broadcast", invalid.clashing_operands, "operands, or leading axes, clash.")
_raises("AxisOutOfBounds", "axis", invalid.missing_axis, "no such axis. Only to a reduction is 0-d like 1-d.")
_raises("DuplicateAxis", "duplicate_axis", invalid.repeated_axis, "an axis listed twice, under either sign.")
_raises("IndexOutOfRange", "index", invalid.index_beyond_axis, "an index or bound below 0 or past its axis.")
_raises("EmptyReduction", "empty_maximum", invalid.maximum_of_nothing, "any `max` over an axis of extent 0.")
_raises("ShapeMismatch", "misfit", invalid.misfit_parts, "neither `concat` nor `layer_norm` broadcasts.")
_raises("InvalidArgument", "setting", invalid.setting_out_of_range, "a step, extent or `eps` out of range.")
_raises("RankMismatch", "permutation", invalid.partial_permutation, "a `transpose` of too few or many axes.")
_raises("RankMismatch", "product_rank", invalid.product_of_vectors, "a product's operand of under 2 axes.")
_raises("InnerDimensionMismatch", "inner_extent", invalid.differing_inner_extents, "even if one extent is 1.")
_raises("NotLogits", "logits", invalid.logits_of_wrong_rank, "logits that do not have exactly 2 axes.")
_raises("TargetOutOfRange", "targets", invalid.wrong_targets, "anything but one existing class for each row.")
_raises("UnknownNode", "unknown_node", invalid.unknown_id, "an operand or an output that is not on the tape.")
_raises("ShapeMismatch", "gradient_shape", invalid.misshapen_gradient, "a slot takes only its own shape.")
_raises("IncompatibleBroadcast", "linear_as_a_whole", invalid.linear_with_clashing_bias, "no product stays.")


@law("refusal.wiring", given=invalid.freely_wired())
def wiring(backend: Backend, case: TapeCase) -> None:
    """A case that names an id off its tape is `UnknownNode`. Otherwise it is `DanglingOperand` exactly when
    some node, even one newer than the output, names an operand that is not older than itself."""
    wires = [(k, arg) for k, node in enumerate(case.nodes) for arg in node.args]
    if any(k not in range(len(case.nodes)) for k in [the_backward(case).output, *(arg for _, arg in wires)]):
        expected = "UnknownNode"
    else:
        expected = "DanglingOperand" if any(arg >= k for k, arg in wires) else "no error"
    try:
        backend.run(case)
        got = "no error"
    except (refusals.UnknownNode, refusals.DanglingOperand) as error:
        got = type(error).__name__
    expect(got == expected, f"expected {expected}, got {got}")
