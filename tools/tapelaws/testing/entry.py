"""`assert_correct` itself."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from math import inf
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tapelaws.model.error_models import arithmetic_named
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.testing.arguments import examples_from, flattened, is_generated, is_jax, is_tensor, names_of
from tapelaws.testing.cases import Problem
from tapelaws.testing.domains import within_its_domain
from tapelaws.testing.failures import explained
from tapelaws.testing.intervals import ROUNDINGS
from tapelaws.testing.modules import shared_parameters, taking_parameters
from tapelaws.testing.plan import Recipe, plan
from tapelaws.testing.report import Report
from tapelaws.testing.run import Run
from tapelaws.testing.shrinking import shrunk
from tapelaws.testing.sizes import Size

_NAMELESS = "the kernel"


def assert_correct(
    kernel: Callable[..., Any],
    spec: Callable[..., Any],
    *arguments: Any,
    inputs: Callable[..., Any] | None = None,
    sizes: Mapping[str, Iterable[Any]] | None = None,
    rounding: str = "as_written",
    arithmetic: str | None = None,
    seed: int = 0,
    effort: float = 1,
    failures: str | PathLike[str] = "failures",
) -> Report:
    """Checks a kernel's outputs and gradients against bounds that are derived from `spec`.

    Give example `arguments`, or a function `inputs` that makes them from each of `sizes`. The values of those
    that require a gradient are replaced by generated ones. `rounding` is where the kernel may round to 16
    bits: only its results (`once`), also around matrix products (`matmul`), or wherever the spec does
    (`as_written`). `effort` scales the number of cases. A script for each failure is saved in `failures`.

    It raises `AssertionError` if the kernel is wrong or too little could be judged, and `Unsupported` for a
    spec that it cannot read.
    """
    __tracebackhide__ = True
    _require_valid(kernel, spec, arguments, inputs, sizes, rounding, seed, effort)
    chosen = None if arithmetic is None else arithmetic_named(arithmetic)
    ranges = {name: Size(name, choices) for name, choices in (sizes or {}).items()}
    rng, name = np.random.default_rng(seed), _name_of(kernel)
    typical = Recipe({key: size.small(rng) for key, size in ranges.items()}, seed)
    problem, count = _problem(kernel, spec, arguments, inputs, typical)
    with problem.framework.prepared():
        problem = within_its_domain(problem, typical, count)
        run = Run(problem, rounding, chosen, seed)
        outputs = sum(y.dtype in ALL_DTYPES for y in run.case(typical).reading.outputs)
        if first := run.first_failure(plan(ranges, count, outputs, seed, effort)):
            last, caller = shrunk(first, ranges, run.retried), sys._getframe(1)
            stem = Path(failures) / (caller.f_code.co_name if name == _NAMELESS else Path(name).name)
            raise AssertionError(
                explained(run, name, first, last, stem, caller.f_globals)
            ) from last.answer.error
    if doubts := list(run.evidence.doubts()):
        raise AssertionError("\n  ".join([f"{name} is inconclusive: too little could be judged", *doubts]))
    for skipped in list(run.evidence.skipped)[:1]:
        warnings.warn(f"{name} was not checked at every size: {skipped}", stacklevel=2)
    return replace(run.evidence.report(name), has_one_shape=not ranges)


def _require_valid(
    kernel: Any,
    spec: Any,
    arguments: Sequence[Any],
    inputs: Any,
    sizes: Any,
    rounding: Any,
    seed: Any,
    effort: Any,
) -> None:
    for name, function in (
        {"kernel": kernel, "spec": spec} | ({} if inputs is None else {"inputs": inputs})
    ).items():
        if not callable(function):
            raise InvalidArgument(f"{name} must be a function, not {type(function).__name__}")
    if bool(arguments) == (inputs is not None):
        raise InvalidArgument("give either example arguments, or inputs=, a function that makes them")
    if sizes is not None and (inputs is None or not isinstance(sizes, Mapping)):
        raise InvalidArgument(
            "sizes is a dict that goes with inputs=, a function that takes each size by name"
        )
    if rounding not in ROUNDINGS:
        raise InvalidArgument(no_such("rounding", rounding, ROUNDINGS))
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InvalidArgument(f"seed must be a whole number from 0 to 2^32 - 1, not {seed!r}")
    if not isinstance(effort, Real) or not 0 < float(effort) < inf:
        raise InvalidArgument(f"effort must be a number above 0, not {effort!r}")


def _name_of(kernel: Any) -> str:
    """`RMSNorm.apply` has the name of its class."""
    owner = getattr(kernel, "__self__", None)
    name = getattr(owner if isinstance(owner, type) else kernel, "__name__", None)
    name = name or getattr(kernel, "_name", None) or type(kernel).__name__
    return _NAMELESS if name in ("<lambda>", "partial") else str(name)


def _problem(
    kernel: Any, spec: Any, arguments: tuple[Any, ...], inputs: Callable[..., Any] | None, typical: Recipe
) -> tuple[Problem, int]:
    """And how many of its arguments are generated."""
    parameters = shared_parameters(kernel, spec)

    def examples(sizes: Mapping[str, Any], seed: int) -> tuple[Any, ...]:
        return (
            *(examples_from(inputs, sizes, seed) if inputs else arguments),
            *(x for _, x in parameters.values()),
        )

    def names(given: Sequence[Any]) -> list[str]:
        return [*names_of(spec, given[: len(given) - len(parameters)]), *parameters]

    flat = [x for _, x in flattened(examples(typical.sizes, typical.seed))]
    if not any(map(is_tensor, flat)):
        raise InvalidArgument("there is no tensor among the arguments")
    problem = Problem(
        taking_parameters(kernel, [name for name, _ in parameters.values()]),
        taking_parameters(spec, list(parameters)),
        _framework(kernel, flat),
        examples,
        names,
    )
    return problem, sum(map(is_generated, flat))


def _framework(kernel: Any, arguments: Sequence[Any]) -> ModuleType:
    is_in_jax = any(map(is_jax, arguments)) or type(kernel).__module__.startswith("jax")
    return import_module("tapelaws.testing.in_jax" if is_in_jax else "tapelaws.testing.in_torch")
