"""How a user states an optimizer."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tapelaws.model.optimizers.enclosed import Undecided
from tapelaws.model.optimizers.options import full_options
from tapelaws.model.optimizers.record import OPTIMIZERS, Buffers, OptimizerRecord, Options, Step
from tapelaws.model.ranges import learning_rate
from tapelaws.model.refusals import InvalidArgument, located, no_such, users_error
from tapelaws.model.tensors import Array

_OF_THE_INTERPRETER = ("lr", "dtype", "plain", "real_power", "sum", "matmul")


def optimizer(
    title: str,
    *,
    lr: float = 1e-3,
    options: Mapping[str, Any] | None = None,
    buffers: Sequence[str] = (),
    values_to_try: Mapping[str, Sequence[Any]] | None = None,
) -> Callable[[Step], Step]:
    """Decorates `step(p, g, kept, t, lr, o)`, which is written in NumPy and returns the new parameter.

    `kept` has the parameter's `buffers`, each absent until the step first sets it. t counts its steps from 1,
    and `o` has the `options`, whose values here are their defaults. The optimizer's name is its title in
    lower case, and its error bound is derived from the step.
    """
    if not isinstance(title, str) or not (title.isidentifier() and title.isascii()):
        raise InvalidArgument(f'an optimizer needs a title like "LAMB", not {title!r}')
    if isinstance(buffers, str):
        raise InvalidArgument(f"buffers must be a list of names, like [{buffers!r}]")
    tries = {name: tuple(values) for name, values in (values_to_try or {}).items()}
    defaults = {name: _typed(name, value, tries.get(name, ())) for name, value in (options or {}).items()}
    for name in tries.keys() - defaults.keys():
        raise InvalidArgument(no_such(f"option of {title}", name, defaults))

    def register(step: Step) -> Step:
        statement, guarded = inspect.getdoc(step) or "", _guarded(title, step, buffers)
        given: dict[str, Any] = {"buffers": tuple(buffers), "values_to_try": tries, "lr": learning_rate(lr)}
        _require_valid(OptimizerRecord(title, statement, guarded, defaults, is_users=True, **given))
        return step

    return register


def _typed(name: str, default: Any, others: Sequence[Any]) -> Any:
    """A default that is written as a whole number is one only if all the values to try are."""
    if name in _OF_THE_INTERPRETER:
        raise InvalidArgument(f"an option cannot be named {name!r}")
    if isinstance(default, list | tuple):
        return tuple(default)
    is_whole = others and all(type(other) is int for other in others)
    return float(default) if type(default) is int and not is_whole else default


def _require_valid(rule: OptimizerRecord) -> None:
    try:
        with located(rule.title):
            full_options(rule, "torch", {})
            for name, values in rule.values_to_try.items():
                for value in values:
                    full_options(rule, "torch", {name: value})
    except InvalidArgument:
        del OPTIMIZERS[rule.name]
        raise


def _guarded(title: str, step: Step, buffers: Sequence[str]) -> Step:
    """What goes wrong in the step is the user's to mend, and no fault of a backend."""

    def guarded(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        try:
            new = step(p, g, kept, t, lr, o)
            for name in kept.keys() - buffers:
                raise InvalidArgument(f"it keeps {name!r}, which is not among its buffers")
            for name, x in {"the result": new, **kept}.items():
                if getattr(x, "shape", None) != p.shape:
                    raise InvalidArgument(f"{name} must be an array of the parameter's shape")
        except Undecided:
            raise
        except Exception as error:
            raise users_error(f"the step of {title}", error) from error
        return new

    return guarded
