from typing import Any

import mpmath
import numpy as np

from tapelaws.model.refusals import InvalidArgument, NotLogits, TargetOutOfRange, no_such
from tapelaws.ops.kit import (
    Array,
    Ball,
    Bounded,
    Choices,
    Drawn,
    Fields,
    Hidden,
    Integers,
    Samples,
    Shape,
    Tensor,
    averaged,
    by_count,
    masked_last,
    op,
    picked,
)
from tapelaws.ops.library.log_softmax import log_probabilities
from tapelaws.ops.library.softmax import through_maximum

REDUCTIONS = ("mean", "sum", "none")
_OPTIONS = {
    "ignore_index": (None, -100, 0),
    "label_smoothing": (None, 0.1, 1.0),
    "reduction": (None, *REDUCTIONS[1:]),
}


def _draw(choices: Choices, x: Shape) -> Drawn:
    rng = choices.generator()
    targets = rng.integers(max(x[1], 1), size=x[0])
    options = picked(choices, _OPTIONS) if choices.has("loss_options") and choices.one_in(2) else {}
    if "ignore_index" in options:
        targets[1:][rng.uniform(size=len(targets[1:])) < 0.4] = options["ignore_index"]
    return [], {"targets": tuple(targets.tolist()), **options}


def _masked(hidden: Hidden, operands: list[Array], fields: Fields) -> tuple[list[Array], Fields]:
    """Each target is the first class that is not hidden."""
    return masked_last(hidden, operands, {"targets": tuple(hidden(operands[0].shape).argmin(1).tolist())})


_SAMPLES = Samples(
    _draw,
    ranks=[2],
    accepts=lambda x, corners: x[1] > 0 or (corners and x[0] == 0),
    group="losses",
    hazards=["offsets", "peaks"],
    mask=_masked,
    cases=200,
)


def _shape(
    logits: Shape, targets: Integers, ignore_index: int | None, label_smoothing: float, reduction: str
) -> Shape:
    if len(logits) != 2:
        raise NotLogits(f"logits need 2 axes (rows, classes), not shape {list(logits)}")
    rows, classes = logits
    if len(targets) != rows:
        raise TargetOutOfRange(f"there are {len(targets)} targets for {rows} rows")
    for row, target in enumerate(targets):
        if not (0 <= target < classes or target == ignore_index):
            raise TargetOutOfRange(f"row {row} has target {target}, but there are {classes} classes")
    if reduction not in REDUCTIONS:
        raise InvalidArgument(no_such("reduction", reduction, REDUCTIONS))
    if not 0 <= label_smoothing <= 1:
        raise InvalidArgument(f"label_smoothing must be from 0 to 1, not {label_smoothing:g}")
    return (rows,) if reduction == "none" else ()


def _meaning(
    logits: Array, targets: Integers, ignore_index: int | None, label_smoothing: float, reduction: str
) -> Any:
    def loss(row: Array, target: int) -> Any:
        return (
            mpmath.log(sum(map(mpmath.exp, row))) - row[target] - (row.mean() - row[target]) * label_smoothing
        )

    losses = [
        0 if target == ignore_index else loss(row, target)
        for row, target in zip(logits, targets, strict=True)
    ]
    if reduction == "none":
        return losses
    return mpmath.fsum(losses) / (
        sum(target != ignore_index for target in targets) if reduction == "mean" else 1
    )


def _marks(shape: Shape, targets: Integers, ignore_index: int | None) -> tuple[Array, Array]:
    """The rows that count, as a column; and their targets."""
    column = np.array(targets, np.int64)[:, None]
    counts = np.asarray(column != ignore_index)
    return counts, counts & (column == np.arange(shape[1]))


@op(
    samples=_SAMPLES,
    meaning=_meaning,
    shape=_shape,
    features=dict.fromkeys(_OPTIONS, "loss_options"),
    is_fused=True,
)
def cross_entropy(
    logits: Tensor,
    *,
    targets: Integers,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """With lp = log_softmax(x), a term is -lp at the targets and +0.0 elsewhere. With a smoothing s and C
    classes, it is (1 - s) * that + (s / C) * -lp. A row whose target is `ignore_index` has terms of +0.0, and
    N counts the others. `mean` is one sum of all terms, divided by N; `sum` is that sum; `none` sums each
    row."""
    counts, at_targets = _marks(logits.shape, targets, ignore_index)
    losses = -logits.log_softmax()
    terms = logits.new_tensor(at_targets).where(losses, 0)
    if label_smoothing and logits.size:
        spread = (label_smoothing / logits.shape[1]) * logits.new_tensor(counts).where(losses, 0)
        terms = (1 - label_smoothing) * terms + spread
    if reduction == "none":
        return terms.sum(1)
    return terms.sum() / int(counts.sum()) if reduction == "mean" else terms.sum()


@cross_entropy.derivative
def _(
    g: Tensor,
    y: Tensor,
    logits: Tensor,
    targets: Integers,
    ignore_index: int | None,
    label_smoothing: float,
    reduction: str,
) -> list[list[Tensor]]:
    """two contributions, with q = -g, divided by N for `mean`. First q at the targets and +0.0 elsewhere,
    smoothed as the terms are; then -(exp(lp) * r), where r is q if there is one class, and q + 0.0 otherwise.
    Both are +0.0 in a row that is ignored."""
    counts, at_targets = _marks(logits.shape, targets, ignore_index)
    q = -(g / int(counts.sum()) if reduction == "mean" else g.reshape((g.size, 1)))
    r = q if logits.shape[1] == 1 else q + 0  # A row's sum takes in the zeros off its target.
    first = logits.new_tensor(at_targets).where(q, 0)
    if label_smoothing and logits.size:
        first = (1 - label_smoothing) * first + (label_smoothing / logits.shape[1]) * q
    return [[logits.new_tensor(counts).where(part, 0) for part in (first, -(logits.log_softmax().exp() * r))]]


@cross_entropy.bound
def _(
    logits: Ball, targets: Integers, ignore_index: int | None, label_smoothing: float, reduction: str
) -> Bounded:
    p, (counts, at_targets) = logits.precision, _marks(logits.shape, targets, ignore_index)
    (lp, probabilities), count = log_probabilities(logits), int(counts.sum()) if reduction == "mean" else 1
    wanted = p.given(at_targets)
    losses = -lp.where(at_targets, p.given(0)).moved(lambda part: part.sum(-1, keepdims=True))
    if label_smoothing:
        smoothing = p.constant(label_smoothing)
        wanted = (1 - smoothing) * wanted + smoothing / logits.shape[1]
        losses = (1 - smoothing) * losses - smoothing * lp.sum([-1]) / logits.shape[1]
        probabilities = probabilities * wanted.sum([-1])
    losses = losses.where(counts, losses.masked())
    value = losses.moved(np.ravel) if reduction == "none" else averaged(losses, [0, 1], count, keepdims=False)

    def vjp(g: Ball) -> list[Ball]:
        sent = through_maximum(
            (probabilities - wanted) * by_count(g.moved(lambda part: part.reshape(-1, 1)), count), g, logits
        )
        return [sent.where(counts, sent.masked())]

    return value.widened(count * p.floor), vjp
