from typing import Any

import mpmath
import numpy as np

from tapelaws.model.refusals import NotLogits, TargetOutOfRange
from tapelaws.ops.kit import Array, Ball, Bounded, Choices, Drawn, Integers, Samples, Shape, Tensor, op
from tapelaws.ops.library.mean import mean_of_balls
from tapelaws.ops.library.softmax import exponentials, through_maximum


def _draw(choices: Choices, x: Shape) -> Drawn:
    return [], {"targets": tuple(choices.generator().integers(max(x[1], 1), size=x[0]).tolist())}


_SAMPLES = Samples(
    _draw,
    ranks=[2],
    accepts=lambda x, corners: x[1] > 0 or (corners and x[0] == 0),
    group="losses",
    hazards=["offsets", "masks", "peaks"],
)


def _shape(logits: Shape, targets: Integers) -> Shape:
    if len(logits) != 2:
        raise NotLogits(f"logits need 2 axes (rows, classes), not shape {list(logits)}")
    rows, classes = logits
    if len(targets) != rows:
        raise TargetOutOfRange(f"there are {len(targets)} targets for {rows} rows")
    for row, target in enumerate(targets):
        if not 0 <= target < classes:
            raise TargetOutOfRange(f"row {row} has target {target}, but there are {classes} classes")
    return ()


def _meaning(logits: Array, targets: Integers) -> Any:
    rows = zip(logits, targets, strict=True)
    return sum(mpmath.log(sum(map(mpmath.exp, row))) - row[target] for row, target in rows) / len(targets)


def _at_targets(shape: Shape, targets: Integers) -> Array:
    marks = np.zeros(shape, bool)
    marks[range(shape[0]), list(targets)] = True
    return marks


def _log_probabilities(logits: Tensor) -> Tensor:
    if not logits.size:
        return logits
    z = logits - logits.max(-1, keepdims=True)
    return z - z.exp().sum(-1, keepdims=True).log()


@op(samples=_SAMPLES, meaning=_meaning, shape=_shape)
def cross_entropy(logits: Tensor, *, targets: Integers) -> Tensor:
    """In each of N rows, z = x - max(x) and lp = z - log(sum(exp(z))). It is one sum over all elements, of
    -lp at the targets and +0.0 elsewhere, divided by N. With no rows that is NaN."""
    at_targets = logits.new_tensor(_at_targets(logits.shape, targets))
    return at_targets.where(-_log_probabilities(logits), 0).sum() / len(targets)


@cross_entropy.derivative
def _(g: Tensor, y: Tensor, logits: Tensor, targets: Integers) -> list[list[Tensor]]:
    """two contributions, with q = -(g / N). First q at the targets and +0.0 elsewhere; then -(exp(lp) * r),
    where r is q if there is one class, and q + 0.0 otherwise."""
    q = -(g / len(targets))
    r = q if logits.shape[1] == 1 else q + 0  # A row's sum takes in the zeros off its target.
    at_targets = logits.new_tensor(_at_targets(logits.shape, targets))
    return [[at_targets.where(q, 0), -(_log_probabilities(logits).exp() * r)]]


@cross_entropy.bound
def _(logits: Ball, targets: Integers) -> Bounded:
    (z, e), at_targets = exponentials(logits), _at_targets(logits.shape, targets)
    log_total = e.sum([-1]).log()
    value = mean_of_balls(log_total - z.moved(lambda part: part[at_targets][:, None]))[0]

    def vjp(g: Ball) -> list[Ball]:
        # The probabilities may be exp(z - log of the sum).
        y = e.zeros().where(e.mass == 0, (z - log_total).exp().widened(e.rad))
        return [through_maximum((y - logits.precision.given(at_targets)) * (g / len(targets)), logits)]

    return value, vjp
