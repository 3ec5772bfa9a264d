"""Asks a backend about the things on which correct backends differ. None of them can fail a certificate."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from tapelaws.backends.process import Died, Hung
from tapelaws.certify.accumulators import accumulators, operands_of_products
from tapelaws.certify.sum_tree import summation_order
from tapelaws.certify.tape_levels import owed
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws.expect import Violation
from tapelaws.laws.twins import leaf, with_steps
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.refusals import BackendFault, Refusal, Unavailable
from tapelaws.model.tensors import Array, finfo
from tapelaws.ops.registry import OPS
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.recipes import plainest


class Probes:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.dtype = subject, subject.scope.dtypes[0]
        self.big = 4 / float(finfo(self.dtype).eps)
        """Adding 1 to this changes nothing."""

    def case(self, values: list[Any], *nodes: Node) -> TapeCase:
        tape = (*(leaf(np.array(value, self.dtype)) for value in values), *nodes)
        return TapeCase(tape, (Backward(len(tape) - 1),), self.dtype, self.subject.scope.profiles[0])

    def ask(self, values: list[Any], *nodes: Node) -> list[Array]:
        """The last node's value, and then the leaves' gradients."""
        case = self.case(values, *nodes)
        return [one.tensor for one in owed(case, self.subject.run(case))]

    def ask_of_numbers(self, numbers: Iterable[float], *nodes: Node) -> list[float]:
        """Each number fills a vector, since a compiler may fold scalars as constants."""
        return [float(tensor[0]) for tensor in self.ask([[number] * 2 for number in numbers], *nodes)]

    def traversal_order(self) -> str:
        """x sends to three products. Only where the two huge contributions meet first does the third
        survive."""

        def added_last(joining: tuple[int, ...]) -> list[int]:
            # Node 0 is x, 1 to 3 are its factors, 4 to 6 the products, and 7 and 8 add those up.
            products = [Node("mul", (0, k)) for k in (1, 2, 3)]
            nodes = (*products, Node("add", joining[:2]), Node("add", (7, joining[2])))
            factors = [np.roll([1, self.big, -self.big], small) for small in range(3)]
            return [small for small in range(3) if self.ask_of_numbers([1, *factors[small]], *nodes)[1] == 1]

        seen = [added_last(joining) for joining in permutations((4, 5, 6))]
        if any(len(last) != 1 for last in seen):
            return "contributions are not added one by one in the dtype"
        if any(last != seen[0] for last in seen):
            return "follows the shape of the graph, as a depth-first walk does"
        [last] = seen[0]
        return ("newest consumer first", "neither newest nor oldest first", "oldest consumer first")[last]

    def sum_tree(self) -> str:
        return summation_order(lambda terms: float(self.ask([terms], Node("sum", (0,)))[0]))

    def reassociation(self) -> str:
        total, *_ = self.ask_of_numbers([self.big, -self.big, 0.5], Node("add", (0, 1)), Node("add", (2, 3)))
        other, *_ = self.ask_of_numbers([0.5, self.big, -self.big], Node("add", (1, 2)), Node("add", (3, 0)))
        return "brackets are kept" if total == other == 0.5 else "c + (a + b) is regrouped"

    def _just_above_one(self) -> tuple[float, float]:
        """x, and x * x rounded."""
        x = np.dtype(self.dtype).type(1 + 2.0 ** -(finfo(self.dtype).nmant // 2 + 2))
        return float(x), float(x * x)

    def fma_in_matmul(self) -> str:
        x, square = self._just_above_one()
        rows, columns = np.zeros((2, 16, 16))
        rows[:, :2], columns[:2] = (-square, x), np.array([[1], [x]])
        products = [self.ask([rows[:, ::way], columns[::way]], Node("matmul", (0, 1)))[0] for way in (1, -1)]
        return "fused, or kept wider" if np.any(products) else "each product is rounded"

    def fma_across_ops(self) -> str:
        x, square = self._just_above_one()
        residue, *_ = self.ask_of_numbers([x, x, -square], Node("mul", (0, 1)), Node("add", (3, 2)))
        return "x * y + z is fused, or kept wider" if residue else "each op is rounded"

    def subnormals(self) -> str:
        ops = [name for name, op in OPS.items() if op.arity and self.subject.scope.has(name)]
        flushing, failing = list[str](), list[str]()
        for name in ops:
            try:
                if self._flushes(name):
                    flushing.append(name)
            except (Hung, Died):  # Each further one would cost a restart.
                raise
            except (BackendFault, Violation):
                failing.append(name)
        found = f"flushed to zero in {', '.join(flushing)}" if flushing else "kept"
        if not failing:
            return found
        return "unknown" if failing == ops else f"{found}; unknown in {', '.join(failing)}"

    def _flushes(self, name: str) -> bool:
        """With subnormal operands, and then with a subnormal cotangent."""
        normal = float(finfo(self.dtype).tiny)
        small, ordinary = normal / 64, np.array([[1, 2], [1.5, 0.5]])
        op, builder = OPS[name], Builder(plainest())
        shapes, fields = builder.sample(op, (2,) * max(2, min(op.samples.ranks)))
        ordinary, *others = (np.resize(ordinary.T if k else ordinary, x) for k, x in enumerate(shapes))
        node = Node(name, tuple(range(len(shapes))), fields)
        plain = self.case([ordinary, *others], node)
        # A backend that gives zeros for ordinary numbers too has a fault, and no convention.
        if not self.subject.admits(plain) or any(size > 0.1 for size in self._sizes_given_as_zero(plain)):
            return False
        scaled = [other * small for other in others] if name in ("add", "sub") else others
        cases = [self.case([ordinary * small, *scaled], node)]
        if self.subject.scope.has("seed"):
            cotangent = np.resize(ordinary * small, shapes_of(plain)[-1]).astype(plain.dtypes[-1])
            cases.append(with_steps(plain, Backward(len(plain.nodes) - 1, cotangent)))
        return any(small / 16 < size < normal for case in cases for size in self._sizes_given_as_zero(case))

    def _sizes_given_as_zero(self, case: TapeCase) -> Iterator[float]:
        """The true size of each element for which the backend gives zero."""
        got, right = owed(case, self.subject.run(case)), owed(case, REFERENCE.run(case))
        for mine, true in zip(got, right, strict=True):
            yield from np.abs(true.tensor[mine.tensor == 0])

    def relu(self) -> str:
        value, grad = self.ask([[0.0, -0.0, np.nan]], Node("relu", (0,)))
        at_nan = f"relu(NaN) is {value[2]}, with slope {grad[2]:g}"
        return f"slope {grad[0]:g} at 0; relu(-0.0) is {value[1]}; {at_nan}"

    def infinity_behind_relu(self) -> str:
        _, grad = self.ask_of_numbers([-1], Node("relu", (0,)), Node("sqrt", (1,)))
        return f"the gradient of sqrt(relu(x)) at -1 is {grad + 0:g}"

    def ties_in_max(self) -> str:
        shares = self.ask([[1, 1]], Node("max", (0,)))[1].tolist()
        names = {(0.5, 0.5): "shared evenly", (1, 0): "all to the first", (0, 1): "all to the last"}
        return names.get(tuple(shares), f"shared as {shares}")

    def unreached_leaves(self) -> str:
        case = self.case([[1], [2]], Node("add", (1, 1)))
        owed(case, result := self.subject.run(case))
        return "have no gradient" if result.grads[0] is None else "have a gradient of zeros"


PROBES: dict[str, tuple[Callable[[Probes], str], tuple[str, ...]]] = {
    "traversal order": (Probes.traversal_order, ("add", "mul")),
    "sum of 128 terms": (Probes.sum_tree, ("sum",)),
    "chains of additions": (Probes.reassociation, ("add",)),
    "fma in matmul": (Probes.fma_in_matmul, ("matmul",)),
    "fma across ops": (Probes.fma_across_ops, ("add", "mul")),
    "subnormals": (Probes.subnormals, ()),
    "relu": (Probes.relu, ("relu",)),
    "infinity behind a closed relu": (Probes.infinity_behind_relu, ("relu", "sqrt")),
    "ties in max": (Probes.ties_in_max, ("max",)),
    "unreached leaves": (Probes.unreached_leaves, ("add",)),
}


def conventions(subject: Subject) -> dict[str, str]:
    found = {}
    for name, probe in _probes_of(subject):
        try:
            with np.errstate(all="ignore"):
                found[name] = probe()
        except Unavailable:
            raise
        except (Refusal, Violation) as error:  # Faults are the laws' to report.
            found[name] = f"unknown: {str(error).partition(chr(10))[0]}"
    return {name: answer for name, answer in found.items() if answer}


def _probes_of(subject: Subject) -> Iterator[tuple[str, Callable[[], str | None]]]:
    scope = subject.scope
    for name, (probe, needs) in PROBES.items():
        # A 16-bit sum is kept in float32, where its terms cannot swallow each other.
        if scope.dtypes and scope.has("leaf", *needs) and not (scope.is_half and probe is Probes.sum_tree):
            yield name, partial(probe, Probes(subject))
    for dtype in scope.dtypes:
        if dtype != "float64":
            yield f"sums of {dtype} accumulate in", partial(accumulators, subject, dtype)
    if "float32" in scope.dtypes:
        yield "float32 operands of matmul", partial(operands_of_products, subject)
