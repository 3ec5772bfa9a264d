from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.ops.kit import (
    Array,
    Ball,
    Bounded,
    Choices,
    Drawn,
    Integers,
    Samples,
    Shape,
    Tensor,
    bounded_as,
    derived_bound,
    in_16_bits,
    op,
    shapes,
)

MODES = ("nearest", "bilinear")
_WAYS: list[dict[str, Any]] = [{}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}]


def _draw(choices: Choices, x: Shape) -> Drawn:
    size = tuple(choices.pick((2 * n, n, n // 2 + 1, n + 1, 3, 1, 7)) for n in x[2:])
    return [], {"size": size, **choices.pick(_WAYS)}


def _shape(x: Shape, size: Integers, mode: str, align_corners: bool) -> Shape:
    shapes.of_rank(x, 4, 4)
    if mode not in MODES:
        raise InvalidArgument(no_such("mode", mode, MODES))
    if len(size) != 2 or min(*size, *x[2:]) < 1:
        raise InvalidArgument(
            f"the input's {list(x[2:])} and the size {list(size)} need two extents of 1 or more"
        )
    if align_corners and mode == "nearest":
        raise InvalidArgument("align_corners is only for the mode bilinear")
    return shapes.allowed((*x[:2], *size))


def _meaning(x: Array, size: Integers, mode: str, align_corners: bool) -> Any:
    def weights(n: int, m: int) -> Array:
        centres = [
            Fraction(i * (n - 1), max(m - 1, 1)) if align_corners else Fraction((2 * i + 1) * n - m, 2 * m)
            for i in range(m)
        ]
        clipped = [min(max(centre, Fraction(0)), Fraction(n - 1)) for centre in centres]
        places = [Fraction(i * n // m) for i in range(m)] if mode == "nearest" else clipped
        hats = [[max(1 - abs(place - j), Fraction(0)) for j in range(n)] for place in places]
        return np.array([[mpmath.mpf(w.numerator) / w.denominator for w in row] for row in hats])

    return weights(x.shape[2], size[0]) @ x @ weights(x.shape[3], size[1]).T


def _places(n: int, m: int, align_corners: bool) -> tuple[Array, int]:
    """Where each of m results lies among n inputs, as whole numerators over one denominator."""
    if align_corners:
        return np.arange(m) * (n - 1), max(m - 1, 1)
    return np.maximum((2 * np.arange(m) + 1) * n - m, 0), 2 * m


def _along(axis: int, numbers: Array) -> Array:
    return numbers.reshape(-1, 1) if axis == 2 else numbers


def _nearest(x: Tensor, size: Integers) -> Tensor:
    for axis, m in zip((3, 2), reversed(size), strict=True):
        x = x.index_select(axis, np.arange(m) * x.shape[axis] // m)
    return x


def _neighbours(x: Tensor, axis: int, m: int, align_corners: bool) -> tuple[Tensor, Tensor, Array, int]:
    """On both sides of each of m results, and how far it lies past the first, as a fraction."""
    numerators, denominator = _places(x.shape[axis], m, align_corners)
    before, rest = np.divmod(numerators, denominator)
    a, b = (x.index_select(axis, np.minimum(before + step, x.shape[axis] - 1)) for step in (0, 1))
    return a, b, rest, denominator


def _factors(x: Shape, size: Integers, **others: Any) -> dict[str, str]:
    def change(n: int, m: int) -> str:
        if m in (1, n, 2 * n):
            return "1" if m == 1 else "the same" if m == n else "doubled"
        return "larger" if m > n else "smaller"

    return {f"size[{axis}]": change(x[2 + axis], m) for axis, m in enumerate(size)}


def _layers() -> Iterator[Drawn]:
    for image, factor, way in product(((4, 4), (6, 4), (4, 6)), (2, 3, 0.5), _WAYS):
        yield [(2, 3, *image)], {"size": tuple(int(n * factor) for n in image), **way}


_SAMPLES = Samples(
    _draw,
    [4],
    lambda x, corners: 0 not in x[1:],
    group="windows",
    factors=_factors,
    layers=_layers,
    long_sums=lambda n: [([(1, 2, 1, 2)], {"size": (1, 2 * n), **way}) for way in _WAYS[:2]],
    cases=60,
)


@op(
    samples=_SAMPLES,
    meaning=_meaning,
    shape=_shape,
)
def resize(x: Tensor, *, size: Integers, mode: str = "nearest", align_corners: bool = False) -> Tensor:
    """PyTorch's `interpolate`, along the width and then the height. From n to m elements, `nearest` reads
    element ⌊i n / m⌋. `bilinear` gives a * (1 - w) + b * w of two neighbours, with weights from float64."""
    if mode == "nearest":
        return _nearest(x, size)
    for axis in (3, 2):
        a, b, rest, denominator = _neighbours(x, axis, size[axis - 2], align_corners)
        x = a * _along(axis, (denominator - rest) / denominator) + b * _along(axis, rest / denominator)
    return x


@bounded_as(resize)
def _(x: Tensor, size: Integers, mode: str, align_corners: bool) -> Tensor:
    """A place may be worked out in the dtype. That moves its weights, and may bring in a third neighbour."""
    if mode == "nearest":
        return _nearest(x, size)
    for axis in (3, 2):
        n, m = x.shape[axis], size[axis - 2]
        numerators, denominator = _places(n, m, align_corners)
        places = x.new_tensor(_along(axis, numerators + denominator / 2)) / denominator - 0.5
        nearest = np.rint(numerators / denominator).astype(np.int64)
        terms = [
            x.index_select(axis, np.clip(nearest + step, 0, n - 1))
            * (1 - abs(places - _along(axis, nearest + step))).relu()
            for step in (-1, 0, 1)
        ]
        x = terms[0] + terms[1] + terms[2]
    return x


def _with_one_weight(x: Tensor, size: Integers, mode: str, align_corners: bool) -> Tensor:
    """The other weight may be 1 less this one, once that is rounded."""
    if mode == "nearest":
        return _nearest(x, size)
    for axis in (3, 2):
        a, b, rest, denominator = _neighbours(x, axis, size[axis - 2], align_corners)
        weight = x.new_tensor(_along(axis, rest / denominator))
        x = a * (1 - weight) + b * weight
    return x


_in_the_dtype, _with_rounded_weights = resize.on_balls, derived_bound(resize, _with_one_weight)


def _with_places_in_float32(x: Ball, **fields: Any) -> Bounded:
    """16 bits cannot tell neighbours apart on a long axis, so only the weights may be rounded to them."""

    def wide(ball: Ball) -> Ball:
        return x.precision.in_dtype("float32").given(ball.size)

    assert _in_the_dtype
    (y, vjp), (z, other) = _with_rounded_weights(x, **fields), _in_the_dtype(wide(x), **fields)
    if fields["mode"] == "nearest":
        return y, vjp
    return y.widened(z.rad), lambda g: [part and part.widened(other(wide(g))[0].rad) for part in vjp(g)]


in_16_bits(resize, _with_places_in_float32)
