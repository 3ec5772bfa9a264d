"""Matrix products. The leading axes broadcast."""

import operator

from tapelaws.ops.kit import Choices, Drawn, Samples, Shape, Tensor, primitive, shapes, shorthand


def _samples(order: int) -> Samples:
    """An `order` of -1 swaps the last two axes of the second operand."""

    def draw(choices: Choices, x: Shape) -> Drawn:
        batch = choices.broadcast_partner(x[:-2], spare_axes=2)
        columns = choices.extent((*shapes.broadcast(batch, x[:-2]), max(x[-2:])))
        return [batch + (x[-1], columns)[::order]], {}

    def spanning(rows: int, terms: int, columns: int) -> list[Shape]:
        return [(rows, terms), (terms, columns)[::order]]

    return Samples(draw, range(2, shapes.MAX_RANK + 1), own_axes=2, group="products", spanning=spanning)


def transposed(x: Tensor) -> Tensor:
    return x.transpose((*range(x.ndim - 2), -1, -2))


@primitive(samples=_samples(1), meaning=operator.matmul, exact=True, infix="@")
def matmul(a: Shape, b: Shape) -> Shape:
    """[i, j] is the dot of a[i, k] and b[k, j] over k."""
    return shapes.product(a, b)


@matmul.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g @ bᵀ) to a, then S(aᵀ @ g) to b."""
    return g.matmul_nt(b), transposed(a) @ g


@primitive(samples=_samples(-1), meaning=lambda x, w: x @ w.mT, exact=True)
def matmul_nt(x: Shape, w: Shape) -> Shape:
    """[i, j] is the dot of x[i, k] and w[j, k] over k."""
    return shapes.product(x, w, transposed=True)


@matmul_nt.derivative
def _(g: Tensor, y: Tensor, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """S(g @ w) to x, then S(gᵀ @ x) to w."""
    return g @ w, transposed(g) @ x


matmul.bound(operator.matmul)
matmul_nt.bound(lambda x, w: x @ w.moved(lambda part: part.mT))


@shorthand
def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """two nodes: write a matmul_nt and then an add"""
    return x.matmul_nt(weight) + bias
