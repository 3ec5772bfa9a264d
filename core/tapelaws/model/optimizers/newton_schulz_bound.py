"""The ball around Muon's orthogonalised matrix. docs/error-bounds.md derives it.

An iteration is one odd polynomial of each singular value. So an error of Frobenius norm e grows, through all
the later iterations together, by at most the steepest chord of their polynomial near the singular values.
"""

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.error_models import Narrowing, narrowing_to
from tapelaws.model.optimizers.record import Options
from tapelaws.model.tensors import Array

_NEARBY = np.linspace(-1, 1, 17)
LEAST_REACH = 1e-5
"""A shorter chord would be lost in our own roundings."""
BETWEEN_SAMPLES = 1 + 2.0**-4
HOPELESS = 4
"""No singular value of a right result comes near this."""


def around_orthogonalised(u: Ball, o: Options) -> Ball:
    precision = u.precision
    if o.bfloat16_iteration == "throughout":
        x = _iterated(precision.in_dtype("bfloat16").ball(u.mid, u.rad).stored(), o, None)
        if precision.dtype == "float16":  # The library may also stay in this, which has less range.
            x = x.hull(_iterated(u, o, None))
    else:
        # Where each step may be stored in bfloat16, that includes the products.
        has_products = o.bfloat16_iteration == "products" and precision.dtype != "bfloat16"
        x = _iterated(u, o, narrowing_to("bfloat16") if has_products else None)
    return precision.ball(x.mid, x.rad).stored()


def _iterated(u: Ball, o: Options, products: Narrowing | None) -> Ball:
    x, distance = _normalised(u.narrowed(products), o, products)
    if not x.is_bounded.all():
        return x.only_where(np.asarray(False))
    is_tall = x.shape[0] > x.shape[1]
    x = _transposed(x) if is_tall else x
    values = np.linalg.svd(x.mid, compute_uv=False)
    # For each place at which an error enters: its size, the points near the singular values there, and their
    # images under the iterations since.
    errors, points = [distance], [_near(values, distance)]
    images = list(points)
    for _ in range(o.ns_steps):
        if not distance < HOPELESS:
            return u.only_where(np.asarray(False))
        stretch = 1 + distance / max(abs(values).max(), distance, LEAST_REACH)
        error = _norm(_iteration(x.precision.given(x.mid * stretch), o, None).rad)
        error += products.unit * _through_products(abs(values) * stretch, o) if products else 0
        images = [_polynomial(image, o) for image in images]
        distance = error + sum(
            size * _steepest(*chords) for size, *chords in zip(errors, points, images, strict=True)
        )
        x, values = _iteration(x, o, products), _polynomial(values, o)
        x = x.precision.ball(x.mid, np.fmin(x.rad, distance)).only_where(x.is_bounded)
        errors.append(error)
        points.append(_near(values, distance))
        images.append(points[-1])
    return _transposed(x) if is_tall else x


def _normalised(u: Ball, o: Options, products: Narrowing | None) -> tuple[Ball, float]:
    """And the norm of its error. To divide by its own norm takes up whatever error u has along itself."""

    def divided(x: Ball) -> Ball:
        norm, eps = (x * x).sum((0, 1)).root().narrowed(products), x.precision.constant(o.eps)
        return (x / (norm + eps if o.eps_added else norm.greater(eps)).narrowed(products)).narrowed(products)

    least = max(_norm(u.mid) - _norm(u.rad), 0)
    divisor = least + o.eps if o.eps_added else max(least, o.eps)
    distance = (_norm(u.rad) / divisor if divisor else np.inf) + _norm(divided(u.precision.given(u.mid)).rad)
    return divided(u), distance


def _iteration(x: Ball, o: Options, products: Narrowing | None) -> Ball:
    a, b, c = map(x.precision.constant, o.ns_coefficients)
    gram = (x @ _transposed(x)).narrowed(products).settled()
    update = ((gram @ gram) * c + gram * b).narrowed(products).settled()
    return (update @ x + x * a).narrowed(products).settled()


def _through_products(values: Array, o: Options) -> float:
    """How far relative errors of 1 in the results of the three products can move an iteration's result."""
    (_, b, c), squares = o.ns_coefficients, values * values
    of_gram = _norm(squares) * abs(b + c * np.add.outer(squares, squares)).max()
    return float(
        (of_gram + _norm(squares * (b + c * squares))) * values.max() + _norm(_polynomial(values, o))
    )


def _polynomial(x: Array, o: Options) -> Array:
    a, b, c = o.ns_coefficients
    return np.asarray(x * (a + x * x * (b + c * x * x)))


def _near(values: Array, distance: float) -> Array:
    """In order, and with their negatives, since a chord between opposite signs counts too."""
    points = np.add.outer(values, _NEARBY * max(distance, LEAST_REACH)).ravel()
    points = np.sort([*points, *-points])
    return np.asarray(points[np.diff(points, prepend=-np.inf) > LEAST_REACH / 2**8])


def _steepest(points: Array, images: Array) -> float:
    """The steepest chord is one between neighbours."""
    return BETWEEN_SAMPLES * float(abs(np.diff(images) / np.diff(points)).max())


def _transposed(x: Ball) -> Ball:
    return x.moved(np.transpose)


def _norm(x: Array) -> float:
    return float(np.linalg.norm(x))
