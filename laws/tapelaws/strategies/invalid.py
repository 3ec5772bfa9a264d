"""Valid tapes on which one invalid thing is attempted, between two backward passes."""

from collections.abc import Callable
from math import inf, nan, prod
from typing import TypeAlias

from tapelaws.model.cases import Attempt, Backward, Node, Sweep, TapeCase
from tapelaws.model.shapes import MAX_ELEMENTS, MAX_RANK
from tapelaws.model.tensors import Shape
from tapelaws.ops.registry import computed
from tapelaws.ops.samples import some_axis
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.recipes import drawn_with
from tapelaws.strategies.tapes import grown

Action: TypeAlias = Node | Backward | Sweep
_BUILT_IN = [op for op in computed() if op.is_built_in]
_PRODUCTS = [op.name for op in _BUILT_IN if op.samples.own_axes == 2]
_BROADCASTING = [op.name for op in _BUILT_IN if op.samples.own_axes == 0 and op.arity == 2]
_REDUCTIONS = [op.name for op in _BUILT_IN if op.samples.group == "sums"]


@drawn_with(grown, 2)
def attempting(builder: Builder, invalid: Callable[[Builder], Action]) -> TapeCase:
    output = len(builder.nodes) - 1
    action = invalid(builder)
    return builder.case(builder.backward(output), Attempt(action), builder.backward(output))


def _source_of_shape(builder: Builder, count: int, shape: Shape) -> Node:
    return Node(
        builder.pick(("leaf", "constant")), fields={"value": builder.tensor((count,)), "shape": shape}
    )


def too_many_axes(builder: Builder) -> Action:
    """The count of values may be wrong too, and the capacity exceeded: the rank is judged first."""
    shape = (builder.pick((1, 2**60)),) + (1,) * builder.between(MAX_RANK, MAX_RANK + 3)
    if builder.one_in(3):
        return Node("reshape", (builder.source((1,)),), {"shape": shape})
    return _source_of_shape(builder, builder.between(1, 2), shape)


def too_many_elements(builder: Builder) -> Action:
    long = builder.pick((2**24 + 1, 2**31, 2**32, 2**40))
    if builder.one_in(3):
        return _source_of_shape(
            builder, 0, builder.pick(((long, long), (MAX_ELEMENTS + 1,), (0, long, long)))
        )
    op = builder.pick(("matmul", *_BROADCASTING))
    operands = [(long, 0), (0, long)] if op == "matmul" else [(0, long, 1), (0, 1, long)]
    return Node(op, tuple(builder.add("leaf", value=builder.tensor(shape)) for shape in operands))


def wrong_value_count(builder: Builder) -> Action:
    shape = builder.shape()
    elements = prod(shape)
    count = builder.pick([n for n in (elements + 1, elements - 1, 0, 1, 2 * elements) if 0 <= n != elements])
    if builder.one_in(3):
        return Node("reshape", (builder.source((count,)),), {"shape": shape})
    return _source_of_shape(builder, count, shape)


def _clashing_shapes(builder: Builder) -> tuple[Shape, Shape]:
    inner = builder.shape((0, 1, 2))
    m = builder.pick((2, 3, 0, 4))
    n = builder.pick([extent for extent in (2, 3, 0, 4, 6) if extent != m])
    return (m, *inner), (n, *inner)


def clashing_operands(builder: Builder) -> Action:
    a, b = _clashing_shapes(builder)
    if builder.one_in(8):
        return Node("broadcast_to", (builder.source(a),), {"shape": builder.pick((b, (1, *a[1:]), a[1:]))})
    op = builder.pick(_BROADCASTING + _PRODUCTS)
    matrix = (2, 2) if op in _PRODUCTS else ()
    return Node(op, (builder.source(a + matrix), builder.source(b + matrix)))


def _sum_over(builder: Builder, axes_for: Callable[[int], tuple[int, ...]]) -> Node:
    x = builder.between(0, len(builder.nodes) - 1)
    axes = axes_for(max(len(builder.shapes[x]), 1))
    return Node(builder.pick(_REDUCTIONS), (x,), {"axes": axes, "keepdims": builder.one_in(2)})


def missing_axis(builder: Builder) -> Action:
    def beyond(rank: int) -> int:
        return builder.pick((rank, -rank - 1, rank + 1, 2**32, -(2**63)))

    if builder.one_in(2):
        return _sum_over(builder, lambda span: (beyond(span),))
    x, scalar = builder.between(0, len(builder.nodes) - 1), builder.source(())
    axis = beyond(len(builder.shapes[x]))
    uses = [
        Node("slice", (x,), {"axis": axis, "start": 0, "stop": 0}),
        Node("concat", (x, x), {"axis": axis}),
        Node("index_select", (x,), {"axis": axis, "indices": ()}),
        Node("transpose", (builder.source((2, 3)),), {"axes": (0, beyond(2))}),
        Node("softmax", (scalar,)),
        Node("layer_norm", (scalar,) * 3),
    ]
    return builder.pick(uses)


def index_beyond_axis(builder: Builder) -> Action:
    shape = builder.shape((1, 2, 3))
    x, axis = builder.source(shape), some_axis(builder, shape)
    extent = shape[axis]
    if builder.one_in(5):
        at = {"axis": axis, "indices": (builder.pick((2, -1)),)}
        return Node("scatter_add", tuple(builder.source((n,) * len(shape)) for n in (2, 1)), at)
    if builder.one_in(2):
        indices = [*range(extent)[:2], builder.pick((extent, -1, -extent - 1, 2**32))]
        return Node("index_select", (x,), {"axis": axis, "indices": tuple(builder.shuffled(indices))})
    outside = {builder.pick(("stop", "start")): builder.pick((extent + 1, -1, 2**32))}
    return Node("slice", (x,), {"axis": axis, "start": 0, "stop": extent, **outside})


def maximum_of_nothing(builder: Builder) -> Action:
    """The result may be empty too."""
    shape = builder.shuffled([0, *builder.shape((1, 0, 2))])
    fields = {"axes": (shape.index(0),)} if builder.one_in(2) else {}
    return Node("max", (builder.source(tuple(shape)),), fields)


def misfit_parts(builder: Builder) -> Action:
    """Often shapes that would broadcast."""
    rows, columns = builder.extent(), builder.between(2, 4)
    x = builder.source((rows, columns))
    if builder.one_in(5):
        source = builder.source(builder.pick(((0, columns + 1), (0,))))
        return Node("scatter_add", (x, source), {"axis": 0, "indices": ()})
    if builder.one_in(2):
        other = builder.pick(((rows, 1), (columns,), (rows, columns + 1), (rows, columns, 1), ()))
        return Node("concat", (x, x, builder.source(other)), {"axis": builder.pick((0, -2))})
    wrong = builder.source(builder.pick(((1,), (), (1, columns), (columns + 1,))))
    return Node("layer_norm", (x, *builder.shuffled([wrong, builder.source((columns,))])))


def setting_out_of_range(builder: Builder) -> Action:
    x = builder.source((4,))
    uses = [
        Node("slice", (x,), {"axis": 0, "start": 3, "stop": 1, "step": builder.pick((-1, 0))}),
        Node("reshape", (x,), {"shape": builder.pick(((-1,), (2, -1), (-2, -2)))}),
        Node("layer_norm", (x,) * 3, {"eps": builder.pick((-1e-5, inf, nan))}),
    ]
    return builder.pick(uses)


def partial_permutation(builder: Builder) -> Action:
    shape = builder.shape((2, 1, 3))
    count = builder.pick((len(shape) - 1, 0, len(shape) + 1))
    return Node("transpose", (builder.source(shape),), {"axes": tuple(range(count))})


def repeated_axis(builder: Builder) -> Action:
    if builder.one_in(4):
        return Node("transpose", (builder.source((2, 2)),), {"axes": builder.pick(((0, 0), (1, -1)))})

    def twice(span: int) -> tuple[int, ...]:
        axis = builder.between(0, span - 1)
        return axis, axis - span * builder.between(0, 1)

    return _sum_over(builder, twice)


def product_of_vectors(builder: Builder) -> Action:
    """The inner extents may differ too: the rank is judged first."""
    args = (builder.source(builder.shape((1, 0))), builder.source(builder.shape((2, 1, 0, 3))))
    return Node(builder.pick(_PRODUCTS), args[:: builder.pick((1, -1))])


def differing_inner_extents(builder: Builder) -> Action:
    op, rows, columns = builder.pick(_PRODUCTS), builder.extent(), builder.extent()
    inner = builder.pick((1, 2, 3, 0))
    other = builder.pick([extent for extent in (1, 2, 3, 0) if extent != inner])
    second = (other, columns) if op == "matmul" else (columns, other)
    return Node(op, (builder.source((rows, inner)), builder.source(second)))


def logits_of_wrong_rank(builder: Builder) -> Action:
    shape = builder.shape((1, 0, 3, 4))
    return Node("cross_entropy", (builder.source(shape),), {"targets": (0,) * (shape[0] if shape else 1)})


def wrong_targets(builder: Builder) -> Action:
    rows, classes = builder.between(1, 4), builder.between(1, 4)
    targets = [builder.between(0, classes - 1) for _ in range(rows)]
    if builder.one_in(3):
        targets = builder.pick(([*targets, 0], targets[1:]))
    else:
        targets[builder.between(0, rows - 1)] = builder.pick((classes, -1, classes + 1, 2**32))
    return Node("cross_entropy", (builder.source((rows, classes)),), {"targets": tuple(targets)})


def unknown_id(builder: Builder) -> Action:
    """The id just past the end is the one that the product of a `linear` would get."""
    x = builder.source((2, 2))
    size = len(builder.nodes)
    unknown = builder.pick((size, -1, size + 1, 2**32))
    uses: list[Action] = [
        Backward(unknown),
        Node("relu", (unknown,)),
        Node("add", (x, unknown)),
        Node("linear", (x, x, unknown)),
        Sweep((), count=size + 1),
    ]
    return builder.pick(uses)


def misshapen_gradient(builder: Builder) -> Action:
    """Often a shape that would broadcast or reshape to the right one."""
    k = builder.between(0, len(builder.nodes) - 1)
    right = builder.shapes[k]
    near = ((1, *right)[:MAX_RANK], right[1:], right[::-1], (prod(right),), (1,) * len(right), (7, 5))
    gradient = builder.tensor(
        builder.pick([shape for shape in near if shape != right]), builder.node_dtypes[k]
    )
    if builder.one_in(2):
        return Backward(k, gradient)
    slots = builder.slots(odds=2)
    slots[k] = gradient
    return Sweep(tuple(slots), len(slots))


def linear_with_clashing_bias(builder: Builder) -> Action:
    rows, depth, columns = builder.extent(), builder.extent(), builder.between(2, 4)
    operands = ((rows, depth), (columns, depth), (columns + builder.between(1, 2),))
    return Node("linear", tuple(builder.source(shape) for shape in operands))


@drawn_with(Builder)
def freely_wired(builder: Builder) -> TapeCase:
    """Scalar nodes whose operands, and whose output, may be any id at all."""
    builder.source(())
    size = builder.between(2, 6)

    def some_id(below: int) -> int:
        if builder.one_in(6):
            return builder.pick((*range(below, size), *range(below, size + 1), -1))
        return builder.between(0, below - 1)

    builder.nodes += [Node("add", (some_id(k), some_id(k))) for k in range(1, size)]
    return builder.case(Backward(some_id(size)))
