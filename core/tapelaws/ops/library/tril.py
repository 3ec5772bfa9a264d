import numpy as np

from tapelaws.ops.kit import Tensor, movement, op, picked, shapes


@op(
    samples=movement(lambda choices, x: ([], picked(choices, {"diagonal": (None, 1, -1, 2, -2, 40)})), 2),
    meaning=lambda x, diagonal: np.tril(x, diagonal),
    exact=True,
    shape=lambda x, diagonal: shapes.of_rank(x, 2),
)
def tril(x: Tensor, *, diagonal: int = 0) -> Tensor:
    """In the last two axes, element [i, j] where j - i ≤ diagonal, and +0.0 elsewhere."""
    rows, columns = x.shape[-2:]
    return x.new_tensor(np.arange(columns) - np.arange(rows)[:, None] <= diagonal).where(x, 0)
