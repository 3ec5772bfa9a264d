"""The ops by name."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tapelaws.model.cases import Definition, Node
from tapelaws.model.refusals import InvalidArgument, Unsupported, no_such
from tapelaws.model.tensors import Shape
from tapelaws.ops.fields import Field, signature_of
from tapelaws.ops.record import Op
from tapelaws.ops.samples import Samples

OPS: dict[str, Op] = {}
SHORTHANDS: dict[str, Op] = {}
"""Each of these records the nodes of its body one by one, all or none, and is no node itself."""

KEYS_OF_A_NODE = {"op", "args", "layout", "body", "derivative"}
_watchers: list[Callable[[Op], object]] = []


def op(
    *,
    samples: Samples,
    meaning: Callable[..., Any] | None = None,
    shape: Callable[..., Shape] | None = None,
    **given: Any,
) -> Callable[[Callable[..., Any]], Op]:
    """Registers the decorated function, which is written in other ops. Its docstring is the statement.

    The other arguments are attributes of `Op`.
    """
    if not isinstance(samples, Samples):
        raise InvalidArgument("samples must be what ops.elementwise(), ops.rows() or ops.reduction() gives")
    given = {"meaning": meaning, "shape_rule": shape, **given}
    return lambda body: _registered(_record(body, samples, body=body, **given))


def primitive(*, samples: Samples, **given: Any) -> Callable[[Callable[..., Shape]], Op]:
    """Decorates a shape rule. The laws, the reference and the engine each state the value for themselves."""
    return lambda rule: _registered(_record(rule, samples, shape_rule=rule, **given))


def shorthand(body: Callable[..., Any]) -> Op:
    return SHORTHANDS.setdefault(body.__name__, _record(body, Samples(), body=body))


def _record(function: Callable[..., Any], samples: Samples, **given: Any) -> Op:
    statement = " ".join((inspect.getdoc(function) or "").split())
    is_built_in = function.__module__.startswith("tapelaws.ops.")
    # `sum_` stands for `sum`, which Python has already.
    name = function.__name__.removesuffix("_")
    record = Op(name, statement, *signature_of(function), samples, is_built_in=is_built_in, **given)
    if record.sends_nothing:
        record.vjp = lambda g, y, *operands, **fields: [None] * len(operands)
    return record


def _registered(new: Op) -> Op:
    if new.name in OPS or new.name in SHORTHANDS:
        raise InvalidArgument(f"there is already an op {new.name!r}")
    if not new.name.isidentifier() or (new.body and not new.arity):
        raise InvalidArgument("an op is a function with a name and at least one operand")
    for key in KEYS_OF_A_NODE & new.fields.keys():
        raise InvalidArgument(f"a field may not be called {key!r}, which every node of a case may have")
    OPS[new.name] = new
    for watcher in _watchers:
        watcher(new)
    return new


def for_each_op(watcher: Callable[[Op], object]) -> None:
    """Calls it for every op that has operands, now and as more are registered."""
    for known in computed():
        watcher(known)
    _watchers.append(watcher)


def computed(*groups: str) -> list[Op]:
    """The ops that have operands; or those of them whose samples are of these groups."""
    return [one for one in OPS.values() if one.arity and (not groups or one.samples.group in groups)]


def op_of(node: Node) -> Op:
    """A definition that the node carries counts only where the op is not registered."""
    if found := OPS.get(node.op) or SHORTHANDS.get(node.op):
        return found
    if node.definition is None:
        raise Unsupported(no_such("op", node.op, OPS))
    return _carried(node.op, node.definition)


@lru_cache(maxsize=256)
def _carried(name: str, definition: Definition) -> Op:
    """The fields have done their work in the definition."""
    from tapelaws.ops.tracing import called

    def vjp(*tensors: Any, **_: Any) -> list[list[Any]]:
        assert definition.derivative
        sent = list(zip(definition.derivative.targets, called(definition.derivative, tensors), strict=True))
        return [[part for target, part in sent if target == k] for k in range(definition.body.inputs)]

    count, fields = definition.body.inputs, dict[str, Field]()
    carried = Op(name, "", count, count, fields, Samples(), lambda *x, **_: called(definition.body, x)[0])
    carried.vjp = vjp if definition.derivative else None
    return carried
