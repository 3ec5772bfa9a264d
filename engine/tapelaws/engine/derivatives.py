"""Forward mode and second order, for a function that is written in ops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapelaws.engine.backend import EngineBackend
from tapelaws.engine.devices import device_named
from tapelaws.engine.exchange import on_the_host
from tapelaws.engine.tape import Tape
from tapelaws.model.cases import Direction, TapeCase, TapeResult
from tapelaws.model.refusals import DtypeMismatch, InvalidArgument
from tapelaws.model.tensors import Array, Profile, Slot
from tapelaws.ops.tape_tracing import TapeTracer


def jvp(
    function: Callable[..., Any],
    primals: Sequence[ArrayLike],
    tangents: Sequence[ArrayLike | None],
    *,
    profile: Profile = "strict",
    device: str = "cpu",
) -> tuple[Array, Array]:
    """The value of `function(*primals)`, and its derivative along the tangents. None is no tangent."""
    case, direction = _traced(function, primals, tangents, Tape(profile, device))
    result = _run(replace(case, jvp=direction), device)
    return np.asarray(result.values[direction.output]), np.asarray(result.tangent)


def hvp(
    function: Callable[..., Any],
    primals: Sequence[ArrayLike],
    tangents: Sequence[ArrayLike | None],
    cotangent: ArrayLike | None = None,
    *,
    profile: Profile = "strict",
    device: str = "cpu",
) -> list[Array]:
    """For each primal, its part of the Hessian of sum(cotangent * function(*primals)) times the tangents."""
    case, direction = _traced(function, primals, tangents, Tape(profile, device))
    seed = _like(cotangent, case.dtypes[direction.output])
    products = _run(replace(case, hvp=replace(direction, seed=seed)), device).hvp or ()
    leaves = zip(case.nodes[: len(primals)], products, strict=False)
    return [np.zeros_like(leaf.fields["value"]) if part is None else part for leaf, part in leaves]


def _run(case: TapeCase, device: str) -> TapeResult:
    result: TapeResult = EngineBackend(device_named(device)).run(case)
    return result


def _like(given: ArrayLike | None, dtype: str) -> Slot:
    """An array keeps its dtype, and Python's numbers take this one."""
    if given is None:
        return None
    return np.asarray(on_the_host(given), None if hasattr(given, "dtype") else dtype)


def _traced(
    function: Callable[..., Any],
    primals: Sequence[ArrayLike],
    tangents: Sequence[ArrayLike | None],
    tape: Tape,
) -> tuple[TapeCase, Direction]:
    are_lists = isinstance(primals, list | tuple) and isinstance(tangents, list | tuple)
    if not are_lists or not 0 < len(primals) == len(tangents):
        raise InvalidArgument("primals and tangents must be two lists, with an entry for each argument")
    values, tracer = [tape.constant(x).value for x in primals], TapeTracer()
    if len({x.dtype for x in values}) > 1:
        raise DtypeMismatch("the primals must have one dtype")
    dtype: Any = values[0].dtype.name
    output = tracer.call(function, [tracer.source("leaf", x) for x in values], {})
    rest = [None] * (len(tracer.nodes) - len(values))
    direction = Direction(output.id, (*(_like(t, dtype) for t in tangents), *rest))
    return tracer.case(dtype, tape.profile), direction
