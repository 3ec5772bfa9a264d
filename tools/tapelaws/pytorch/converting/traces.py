"""One trace of a module: for inputs of certain shapes, and one path through its Python code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_flatten, tree_unflatten

from tapelaws import engine
from tapelaws.model.refusals import Unsupported
from tapelaws.pytorch.conversions import dtype_named
from tapelaws.pytorch.converting.data import DataProgram
from tapelaws.pytorch.converting.placeholders import DirectReads
from tapelaws.pytorch.converting.program import Program, Run, Step
from tapelaws.pytorch.converting.settings import PLAIN, changed_state, has_hooks, settings_of
from tapelaws.pytorch.converting.tracer import Tracer
from tapelaws.pytorch.converting.twins import named_tensors, twin_of, where_in
from tapelaws.pytorch.importer import require_plain_autograd
from tapelaws.pytorch.memory import View, storage_key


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
    """Whether the engine holds it. A tensor of PyTorch is data."""
    return isinstance(x, engine.Parameter | np.ndarray)


@contextmanager
def _with_fixed_choices() -> Iterator[None]:
    """PyTorch picks the ops of some layers by these settings, and by whether it has oneDNN."""
    had_fast_path, records_gradients = torch.backends.mha.get_fastpath_enabled(), torch.is_grad_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(records_gradients),
            torch.backends.mkldnn.flags(False, allow_tf32=None),
            sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)


@_with_fixed_choices()
def traced(
    module: Any, state: Mapping[str, Any], first_names: Mapping[str, str], inputs: Sequence[Any], tree: Any
) -> Trace:
    """A replay takes the tensors of `state`, and then the inputs, with the sources and the data apart."""
    for name in (name for name, parameter in module.named_parameters() if has_hooks(parameter)):
        raise Unsupported(f"cannot read the hook on {name}: a hook is code of its own")
    tracer = Tracer()

    def stand_in(x: Any) -> Any:
        if is_source(x):
            return torch.empty(x.shape, dtype=getattr(torch, x.dtype.name), device="cpu")
        return tracer.data.take_input(x) if torch.is_tensor(x) else x

    own = {name: stand_in(x) for name, x in state.items()}
    twin = twin_of(module, {name: own[first] for name, first in first_names.items()})
    tensors, settings = dict(named_tensors(twin)), settings_of(twin)
    given = [stand_in(x).requires_grad_() if isinstance(x, engine.Parameter) else stand_in(x) for x in inputs]
    pairs = zip((*state.values(), *inputs), (*map(tensors.__getitem__, state), *given), strict=True)
    held = [theirs for ours, theirs in pairs if is_source(ours)]
    try:
        for position, x in enumerate(held):
            compute = _source(position, is_leaf=torch.is_grad_enabled() and x.requires_grad)
            tracer.memory.hold(x, tracer.recorder.tensor(x.shape, dtype_named(x.dtype), compute))
        args, kwargs = tree_unflatten(given, tree)
        with DirectReads(tracer.note_direct_read), tracer:
            leaves, output_tree = tree_flatten(twin(*args, **kwargs))
        if kept := changed_state(settings, settings_of(twin)):
            raise Unsupported(f"its forward pass sets {kept}, which a replay would not do: make it a buffer")
        buffers = _changed(tracer, own, dict(named_tensors(twin)))
        results = [_result(tracer, y) for y in (*leaves, *buffers.values())]
        _require_plain_outputs(tracer, list(filter(torch.is_tensor, leaves)), held)
    except (Unsupported, NotImplementedError) as error:
        raise Unsupported(f"in {where_in(twin, error)}: {error}") from None
    program = Program(tracer.recorder.steps, [x for x in results if isinstance(x, Step)])
    return Trace(tracer.data.program, program, results, output_tree, list(buffers), tracer.is_random)


def _source(position: int, is_leaf: bool) -> Callable[[Run], engine.Tensor]:
    return lambda run: (run.tape.leaf if is_leaf else run.tape.constant)(run.sources[position])


def _require_plain_outputs(tracer: Tracer, outputs: Sequence[Any], held: Sequence[Any]) -> None:
    if not outputs:
        raise Unsupported("it returns no tensor, nor a tuple, list or dict of them")
    require_plain_autograd(outputs, held, tracer.read)
    if tracer.has_read_parameters:
        raise Unsupported("it reads a tensor that requires a gradient and is none of its parameters")


def _changed(tracer: Tracer, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """A buffer may have been written in place, or replaced."""
    changed = {}
    for name, old in before.items():
        if (new := after.get(name)) is None or (new.shape, new.dtype) != (old.shape, old.dtype):
            raise Unsupported(f"its forward pass changes the shape or the dtype of {name}")
        is_replaced = (storage_key(new), View.of(new)) != (storage_key(old), View.of(old))
        if is_replaced or tracer.memory.is_written(old) or tracer.data.is_written(old):
            changed[name] = new
    return changed


def _result(tracer: Tracer, y: Any) -> Any:
    """Any other object, such as a cache, may hold placeholders, and is left out."""
    if not torch.is_tensor(y):
        return y if isinstance(y, PLAIN) else None
    if y.is_floating_point() or tracer.memory.holds(y):
        return tracer.operand(y, dtype_named(y.dtype))._held
    return Reading(tracer.data.reading(y))
