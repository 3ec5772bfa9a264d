"""One trace of a module: for inputs of certain shapes, and one path through its Python code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from tapelaws import engine
from tapelaws.model.refusals import Unsupported
from tapelaws.pytorch.conversions import dtype_named
from tapelaws.pytorch.converting.data import DataProgram
from tapelaws.pytorch.converting.placeholders import DirectReads
from tapelaws.pytorch.converting.program import Program, Run, Step
from tapelaws.pytorch.converting.tracer import Tracer
from tapelaws.pytorch.converting.twins import PLAIN, attributes_of, named_tensors, twin_of, where_in
from tapelaws.pytorch.importer import require_plain_autograd


@dataclass(frozen=True)
class Reading:
    """A tensor of integers or booleans, which the data program gives."""

    number: int


@dataclass(frozen=True)
class Trace:
    data: DataProgram
    program: Program
    results: Sequence[Any]
    """The leaves of the output, and then the buffers that change: a step, a reading, or a plain value."""
    tree: Any
    updated: Sequence[str]
    is_random: bool

    def replay(self, run: Run) -> tuple[Any, dict[str, Any]]:
        """The module's output, and the new value of each buffer that changes."""
        tensors = iter(self.program.outputs(run))
        values = [
            next(tensors) if isinstance(x, Step) else run.readings[x.number] if isinstance(x, Reading) else x
            for x in self.results
        ]
        leaves, buffers = values[: self.tree.num_leaves], values[self.tree.num_leaves :]
        return tree_unflatten(leaves, self.tree), dict(zip(self.updated, buffers, strict=True))


def is_source(x: Any) -> bool:
    """Whether the engine holds it. Any other tensor is data."""
    return isinstance(x, engine.Parameter) or (torch.is_tensor(x) and x.is_floating_point())


def traced(
    module: Any, state: Mapping[str, Any], first_names: Mapping[str, str], inputs: Sequence[Any], tree: Any
) -> Trace:
    """A replay takes the tensors of `state`, and then the inputs, with the sources and the data apart."""
    tracer, records_gradients = Tracer(), torch.is_grad_enabled()

    def stand_in(x: Any) -> Any:
        if not is_source(x):
            return tracer.data.take_input(x) if torch.is_tensor(x) else x
        dtype = x.dtype if torch.is_tensor(x) else getattr(torch, x.dtype.name)
        return torch.empty(x.shape, dtype=dtype, device="cpu")

    own = {name: stand_in(x) for name, x in state.items()}
    twin = twin_of(module, {name: own[first] for name, first in first_names.items()})
    before, attributes = dict(named_tensors(twin)), attributes_of(twin)
    given = [stand_in(x).requires_grad_() if isinstance(x, engine.Parameter) else stand_in(x) for x in inputs]
    held = [x for x in (*(before[name] for name in state), *given) if is_source(x)]
    try:
        for position, x in enumerate(held):
            compute = _source(position, is_leaf=records_gradients and x.requires_grad)
            tracer.memory.hold(x, tracer.recorder.tensor(x.shape, dtype_named(x.dtype), compute))
        args, kwargs = tree_unflatten(given, tree)
        # PyTorch picks other ops for some layers where it has oneDNN.
        with (
            torch.backends.mkldnn.flags(False, allow_tf32=None),
            DirectReads(tracer.note_direct_read),
            tracer,
        ):
            leaves, output_tree = tree_flatten(twin(*args, **kwargs))
        _require_all_to_be_seen(tracer, leaves, held, attributes, attributes_of(twin))
        buffers = _changed(tracer, {name: before[name] for name in state}, dict(named_tensors(twin)))
        results = [_result(tracer, y) for y in (*leaves, *buffers.values())]
    except (Unsupported, NotImplementedError) as error:
        raise Unsupported(f"in {where_in(twin, error)}: {error}") from None
    program = Program(tracer.recorder.steps, [x for x in results if isinstance(x, Step)])
    return Trace(tracer.data.program, program, results, output_tree, list(buffers), tracer.is_random)


def _source(position: int, is_leaf: bool) -> Callable[[Run], engine.Tensor]:
    return lambda run: (run.tape.leaf if is_leaf else run.tape.constant)(run.sources[position])


def _require_all_to_be_seen(
    tracer: Tracer, leaves: Sequence[Any], held: Sequence[Any], before: dict[str, Any], after: dict[str, Any]
) -> None:
    outputs = list(filter(torch.is_tensor, leaves))
    if not outputs:
        raise Unsupported("it returns no tensor, nor a tuple, list or dict of them")
    require_plain_autograd(outputs, held, tracer.read)
    if tracer.has_read_parameters:
        raise Unsupported("it reads a tensor that requires a gradient and is none of its parameters")
    for name, x in after.items():
        if x is not (old := before.get(name)) and (torch.is_tensor(x) or torch.is_tensor(old) or x != old):
            raise Unsupported(f"its forward pass sets {name}, which a replay would not do: make it a buffer")


def _changed(tracer: Tracer, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """A buffer may have been written in place, or replaced."""
    changed = {}
    for name, old in before.items():
        if (new := after.get(name)) is None or (new.shape, new.dtype) != (old.shape, old.dtype):
            raise Unsupported(f"its forward pass changes the shape or the dtype of {name}")
        if new is not old or tracer.memory.is_written(old) or tracer.data.is_written(old):
            changed[name] = new
    return changed


def _result(tracer: Tracer, y: Any) -> Any:
    """Any other object, such as a cache, may hold placeholders, and is left out."""
    if not torch.is_tensor(y):
        return y if isinstance(y, PLAIN) else None
    if y.is_floating_point() or tracer.memory.holds(y):
        return tracer.operand(y, dtype_named(y.dtype))._held
    return Reading(tracer.data.reading(y))
