"""Finds out how many bits a backend keeps of a sum, and of the operands of a product."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from tapelaws.certify.tape_levels import owed
from tapelaws.checking.subject import Subject
from tapelaws.laws.twins import leaf
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.tensors import Array, Dtype

MOST_BITS = 28
LARGE = 2.0**14
"""From here down, float16 has normal numbers for all those bits."""
APART = 16
"""Terms that lie so far apart share a lane of a vector."""
_NAMES = {8: "bfloat16", 11: "float16", 24: "float32", 0: "more than float32"}


def _ladder() -> tuple[Array, Array]:
    """Rows of L, -L and L / 2^k in every order, and their sums. However a row is added up, the small term
    meets L first in one of them. It is then lost, unless the accumulator has more than k bits."""
    small = LARGE / 2.0 ** np.arange(1, MOST_BITS + 1)
    rows = np.zeros((6 * MOST_BITS, 2 * APART + 1))
    rows[:, ::APART] = [order for one in small for order in permutations((LARGE, -LARGE, one))]
    return rows, small.repeat(6)


def _questions(dtype: Dtype) -> Iterator[tuple[str, TapeCase, int]]:
    """Each has the position of the reading that holds the sums of the rows."""
    rows = _ladder()[0]
    count, length = rows.shape

    def case(op: str, *operands: Array, seed: Array | None = None, **fields: object) -> TapeCase:
        leaves = [leaf(np.ascontiguousarray(x, dtype)) for x in operands]
        step = Backward(len(leaves), None if seed is None else np.ascontiguousarray(seed, dtype))
        return TapeCase((*leaves, Node(op, tuple(range(len(leaves))), fields)), (step,), dtype)

    yield "sum along rows", case("sum", rows, axes=(1,)), 0
    yield "sum down columns", case("sum", rows.T, axes=(0,)), 0
    yield "cumsum", case("cumsum", rows, axis=1), 0
    yield "matmul", case("matmul", rows, np.ones((length, 16))), 0
    yield "scatter_add", case("scatter_add", np.zeros((count, 1)), rows, axis=1, indices=(0,) * rows.size), 0
    yield "the gradient of a broadcast", case("add", rows.T * 0, np.zeros(count), seed=rows.T), 2
    x, ones = np.resize([1, -1], rows.T.shape), np.ones(count)
    yield "the bias gradient of layer_norm", case("layer_norm", x, ones, ones, seed=rows.T), 3


def accumulators(subject: Subject, dtype: Dtype) -> str | None:
    """None if the backend has no op that sums."""
    sums, found = _ladder()[1], dict[int, list[str]]()
    for name, case, position in _questions(dtype):
        if subject.admits(case):
            got = owed(case, subject.run(case))[position].tensor.astype(np.float64).reshape(len(sums), -1)
            lost = np.flatnonzero(got[:, -1] != sums)
            found.setdefault(lost[0] // 6 + 1 if lost.size else 0, []).append(name)
    parts = (f"{_NAMES.get(bits, f'{bits} bits')} ({', '.join(names)})" for bits, names in found.items())
    return "; ".join(parts) or None


def operands_of_products(subject: Subject) -> str | None:
    """Of float32. TF32 keeps 11 bits."""
    x = np.resize(1 + 2.0 ** -np.arange(1, 24), (32, 32)).astype(np.float32)
    case = TapeCase((leaf(x), leaf(np.eye(32, dtype=np.float32)), Node("matmul", (0, 1))), (Backward(2),))
    if not subject.admits(case):
        return None
    lost = np.flatnonzero(owed(case, subject.run(case))[0].tensor != x)
    return f"cut to {lost[0] + 1} bits" if lost.size else "kept whole"
