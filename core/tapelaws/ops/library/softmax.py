import math

import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Bounded, Shape, Tensor, masked_last, op, rows, shapes

_exp = np.frompyfunc(mpmath.exp, 1, 1)


@op(
    samples=rows().but(hazards=["offsets", "peaks"], mask=masked_last),
    meaning=lambda x: _exp(x) / _exp(x).sum(-1, keepdims=True),
    shape=shapes.rows,
    is_fused=True,
)
def softmax(x: Tensor) -> Tensor:
    """In each row, e / sum(e), with e = exp(x - max(x)). -inf gives +0.0, and a row of only that NaN."""
    if not x.size:
        return x
    e = (x - x.max(-1, keepdims=True)).exp()
    return e / e.sum(-1, keepdims=True)


@softmax.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """y * (g - sum(g * y)), summed in each row."""
    return y * (g - (g * y).sum(-1, keepdims=True)) if x.size else g


@softmax.bound
def _(x: Ball) -> Bounded:
    e = exponentials(x)[1]
    y = e / e.sum([-1], shares_no_factor=True)  # One that they shared would cancel.
    return y, lambda g: [through_maximum((y * g - y * (g * y).sum([-1])).rounded(4 * ULPS["div"]), g, x)]


def exponentials(x: Ball, axes: Shape = (-1,)) -> tuple[Ball, Ball]:
    """z = x - max(x), and exp(z). The shift cancels, so it adds no error but the rounding of z itself."""
    masked = (x.mid == -np.inf) & (x.rad == 0)
    most = x.mid.max(axes, keepdims=True, initial=-np.inf)
    doubt = np.where(x.may_be_greatest(axes), x.rad, 0).max(axes, keepdims=True, initial=0)
    if x.precision.model.is_fused:  # The logsumexp is rounded, in base 2 perhaps, and so is x.
        doubt = doubt + 2 * abs(most)
    z = x.precision.ball(x.mid - most, x.rad + x.precision.unit * 2 * doubt).rounded(1).stored()
    # An online softmax multiplies by a second exponential for each rise of its running maximum.
    rises = math.ceil(math.log2(max(math.prod(x.shape[axis] for axis in axes), 1)))
    e = z.exp().rounded(rises * (2 * ULPS["exp"] + 1)).only_where(np.asarray(x.is_bounded))
    return z, x.zeros().where(masked & np.isfinite(most), e)


def through_maximum(sent: Ball, g: Ball, x: Ball, axes: Shape = (-1,)) -> Ball:
    """A framework may differentiate the shift too. That sends the maximum the row's sum, which is truly
    zero, as a third term after those through the numerator and the sum."""
    total, p = sent.sum(axes), x.precision
    residue = total.rad
    if p.model.is_fused or p.storage:
        # The errors of x and g cancel in that sum. Those of the formula do not: four steps for each term.
        local = (2 * total.terms + 16 * ULPS["div"]) * p.unit * total.mass
        if p.storage and not p.model.is_fused:
            underflows = 4 * total.terms * p.storage.floor * (1 + g.size.max(initial=0))
            local = local + 4 * p.storage.unit * total.mass + underflows
        residue = np.minimum(residue, local)
    return sent.widened(np.where(x.may_be_greatest(axes), residue, 0)).in_terms(3)
