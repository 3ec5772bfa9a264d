import numpy as np

from tapelaws.model.refusals import ShapeMismatch
from tapelaws.ops.kit import Array, Samples, Shape, Tensor, op, picked, shapes

_SAMPLES = Samples(
    lambda choices, x: ([(x[-2], x[-1] // 2)] * 2, picked(choices, {"interleaved": (None, True)})),
    ranks=range(2, shapes.MAX_RANK + 1),
    fitted=lambda x: (*x[:-1], x[-1] + x[-1] % 2),
    group="rotations",
    cases=60,
)


def _shape(x: Shape, cos: Shape, sin: Shape, interleaved: bool) -> Shape:
    length, width = shapes.of_rank(x, 2)[-2:]
    if width % 2 or not cos == sin == (length, width // 2):
        raise ShapeMismatch(
            "x needs shape [..., L, E] with E even, and cos and sin [L, E / 2], "
            f"not {list(x)}, {list(cos)} and {list(sin)}"
        )
    return x


def _meaning(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    y = np.empty_like(x)
    for *rest, row, i in np.ndindex(*x.shape[:-1], cos.shape[1]):
        pair = [2 * i, 2 * i + 1] if interleaved else [i, i + cos.shape[1]]
        y[*rest, row, pair] = (
            np.array([[cos[row, i], -sin[row, i]], [sin[row, i], cos[row, i]]]) @ x[*rest, row, pair]
        )
    return y


@op(samples=_SAMPLES, meaning=_meaning, exact=True, shape=_shape)
def rope(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """In each row of E elements, a pair (a, b) becomes (a * cos - b * sin, b * cos + a * sin). Element i
    pairs with i + E / 2; or if `interleaved`, 2i with 2i + 1."""
    half = x.shape[-1] // 2
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    y = (a * cos - b * sin).concat(b * cos + a * sin, axis=-1)
    return y.index_select(-1, np.arange(2 * half).reshape(2, half).T.ravel()) if interleaved else y
