"""Whether a case lies within what a backend has declared in its hello."""

from collections.abc import Iterator

from tapelaws.drivers.tapes import shapes_of
from tapelaws.formats.declared_limits import NO_LIMITS, Limits
from tapelaws.formats.json_values import Json
from tapelaws.formats.kinds import features_of
from tapelaws.formats.limits_json import decode_limits
from tapelaws.model.backend import Case, Hello
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase, leaf_specs
from tapelaws.model.refusals import Unsupported
from tapelaws.model.shard_cases import ShardCase


class LibraryTooOld(Unsupported):
    """One of our adapters makes a call that the installed library does not have."""


def limits_of(hello: Hello) -> Limits:
    return decode_limits(Json(dict(hello.limits), "limits")) if hello.limits else NO_LIMITS


def broken_limit(limits: Limits, case: Case) -> str | None:
    return None if limits is NO_LIMITS else next(_broken_limits(limits, case), None)


def _broken_limits(limits: Limits, case: Case) -> Iterator[str]:
    if isinstance(case, OptimizerCase):
        for param in case.params:
            yield from limits.broken_by_shape(param.shape)
    if isinstance(case, TapeCase):
        if len(case.nodes) > limits.max_nodes:
            yield "max_nodes"
        shapes = shapes_of(case)
        for node, shape in zip(case.nodes, shapes, strict=True):
            yield from limits.broken_by_node(node, [shapes[k] for k in node.args], shape)


def undeclared(hello: Hello, case: Case) -> Iterator[str]:
    """What the case uses, and the hello does not list."""
    if isinstance(case, TapeCase):
        yield from (node.op for node in case.nodes if node.op not in hello.ops)
        yield from {*case.dtypes} - {case.dtype, *hello.dtypes}
    if isinstance(case, OptimizerCase):
        for spec in leaf_specs(case.spec):
            if spec.rule not in hello.rules:
                yield spec.rule
            yield from (option for option in spec.options if option not in hello.rules.get(spec.rule, ()))
            if spec.dialect != hello.dialect:
                yield f"the dialect {spec.dialect}"
    if isinstance(case, TapeCase | OptimizerCase) and case.dtype not in hello.dtypes:
        yield case.dtype
    if isinstance(case, ShardCase) and case.layout not in hello.layouts:
        yield case.layout
    yield from sorted(features_of(case).difference(hello.features))
