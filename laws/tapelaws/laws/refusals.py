"""What is refused, under which name, and that a refusal leaves the tape as it was."""

from tapelaws.laws.expect import expect, expect_same_bits
from tapelaws.laws.registry import law
from tapelaws.laws.twins import the_backward, with_steps
from tapelaws.model import refusals
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Attempt, TapeCase
from tapelaws.strategies import invalid
from tapelaws.strategies.invalid import attempting


def expect_refusal(backend: Backend, case: TapeCase, refusal: type[refusals.Refusal]) -> None:
    """The attempt is refused by that name, and the run ends as if it had not been made."""
    result = backend.run(case)
    got = ", ".join(name or "no refusal" for name in result.refusals)
    expect(got == refusal.__name__, f"expected {refusal.__name__}, got {got or 'no refusal'}")
    unattempted = with_steps(case, *(step for step in case.steps if not isinstance(step, Attempt)))
    expect_same_bits(result, backend.run(unattempted))


@law("refusal.rank", given=attempting(invalid.too_many_axes), examples=50)
def rank(backend: Backend, case: TapeCase) -> None:
    """A tensor of more than 8 axes is `RankExceeded`, whatever else is wrong with it."""
    expect_refusal(backend, case, refusals.RankExceeded)


@law("refusal.capacity", given=attempting(invalid.too_many_cells), examples=50)
def capacity(backend: Backend, case: TapeCase) -> None:
    """A source or a result that spans more than 2^48 cells is `CapacityExceeded`. No size wraps around."""
    expect_refusal(backend, case, refusals.CapacityExceeded)


@law("refusal.value_count", given=attempting(invalid.wrong_value_count), examples=50)
def value_count(backend: Backend, case: TapeCase) -> None:
    """More or fewer values than the shape has cells is `ValueCountMismatch`."""
    expect_refusal(backend, case, refusals.ValueCountMismatch)


@law("refusal.broadcast", given=attempting(invalid.clashing_operands), examples=50)
def broadcast(backend: Backend, case: TapeCase) -> None:
    """Operands, or leading axes of a product, that do not broadcast are `IncompatibleBroadcast`."""
    expect_refusal(backend, case, refusals.IncompatibleBroadcast)


@law("refusal.axis", given=attempting(invalid.missing_axis), examples=50)
def axis(backend: Backend, case: TapeCase) -> None:
    """An axis outside -rank to rank - 1 is `AxisOutOfBounds`, and so is the last axis of a 0-d tensor. Only
    a reduction takes that tensor to have rank 1."""
    expect_refusal(backend, case, refusals.AxisOutOfBounds)


@law("refusal.duplicate_axis", given=attempting(invalid.repeated_axis), examples=50)
def duplicate_axis(backend: Backend, case: TapeCase) -> None:
    """An axis listed twice, under either sign, is `DuplicateAxis`."""
    expect_refusal(backend, case, refusals.DuplicateAxis)


@law("refusal.index", given=attempting(invalid.index_beyond_axis), examples=50)
def index(backend: Backend, case: TapeCase) -> None:
    """An index or a bound of a slice that is negative, or lies beyond its axis, is `IndexOutOfRange`."""
    expect_refusal(backend, case, refusals.IndexOutOfRange)


@law("refusal.empty_maximum", given=attempting(invalid.maximum_of_nothing), examples=50)
def empty_maximum(backend: Backend, case: TapeCase) -> None:
    """A `max` over an axis of extent 0 is `EmptyReduction`, even if its result would have no cell."""
    expect_refusal(backend, case, refusals.EmptyReduction)


@law("refusal.misfit", given=attempting(invalid.misfit_parts), examples=50)
def misfit(backend: Backend, case: TapeCase) -> None:
    """Neither `concat` nor `layer_norm` broadcasts. An operand that does not fit is `ShapeMismatch`."""
    expect_refusal(backend, case, refusals.ShapeMismatch)


@law("refusal.setting", given=attempting(invalid.setting_out_of_range), examples=50)
def setting(backend: Backend, case: TapeCase) -> None:
    """A step below 1, a negative extent, and an `eps` that is negative or not finite are
    `InvalidArgument`."""
    expect_refusal(backend, case, refusals.InvalidArgument)


@law("refusal.permutation", given=attempting(invalid.partial_permutation), examples=50)
def permutation(backend: Backend, case: TapeCase) -> None:
    """A `transpose` that lists more or fewer axes than its operand has is `RankMismatch`."""
    expect_refusal(backend, case, refusals.RankMismatch)


@law("refusal.product_rank", given=attempting(invalid.product_of_vectors), examples=50)
def product_rank(backend: Backend, case: TapeCase) -> None:
    """An operand of a product with fewer than 2 axes is `RankMismatch`, whatever its extents."""
    expect_refusal(backend, case, refusals.RankMismatch)


@law("refusal.inner_extent", given=attempting(invalid.differing_inner_extents), examples=50)
def inner_extent(backend: Backend, case: TapeCase) -> None:
    """Inner extents that differ are `InnerDimensionMismatch`, even if one is 1."""
    expect_refusal(backend, case, refusals.InnerDimensionMismatch)


@law("refusal.logits", given=attempting(invalid.logits_of_wrong_rank), examples=50)
def logits(backend: Backend, case: TapeCase) -> None:
    """Logits that do not have exactly 2 axes are `NotLogits`."""
    expect_refusal(backend, case, refusals.NotLogits)


@law("refusal.targets", given=attempting(invalid.wrong_targets), examples=50)
def targets(backend: Backend, case: TapeCase) -> None:
    """Anything but one existing class for each row is `TargetOutOfRange`."""
    expect_refusal(backend, case, refusals.TargetOutOfRange)


@law("refusal.unknown_node", given=attempting(invalid.unknown_id), examples=50)
def unknown_node(backend: Backend, case: TapeCase) -> None:
    """An id that is not on the tape, as an operand or as an output, is `UnknownNode`."""
    expect_refusal(backend, case, refusals.UnknownNode)


@law("refusal.gradient_shape", given=attempting(invalid.misshapen_gradient), examples=50)
def gradient_shape(backend: Backend, case: TapeCase) -> None:
    """A slot takes only its own shape, with no broadcast and no reshape. Any other is `ShapeMismatch`."""
    expect_refusal(backend, case, refusals.ShapeMismatch)


@law("refusal.linear_as_a_whole", given=attempting(invalid.linear_with_clashing_bias), examples=50)
def linear_as_a_whole(backend: Backend, case: TapeCase) -> None:
    """If the `add` of a `linear` is refused, its product is not left on the tape."""
    expect_refusal(backend, case, refusals.IncompatibleBroadcast)


@law("refusal.wiring", given=invalid.freely_wired())
def wiring(backend: Backend, case: TapeCase) -> None:
    """A case that names an id off its tape is `UnknownNode`. Otherwise it is `DanglingOperand` exactly when
    some node, even one newer than the output, names an operand that is not older than itself."""
    wires = [(k, arg) for k, node in enumerate(case.nodes) for arg in node.args]
    if any(k not in range(len(case.nodes)) for k in [the_backward(case).output, *(arg for _, arg in wires)]):
        expected = "UnknownNode"
    else:
        expected = "DanglingOperand" if any(arg >= k for k, arg in wires) else "no refusal"
    try:
        backend.run(case)
        got = "no refusal"
    except (refusals.UnknownNode, refusals.DanglingOperand) as refusal:
        got = type(refusal).__name__
    expect(got == expected, f"expected {expected}, got {got}")
