"""A module on the engine: its state, its mode, and the traces that serve its calls."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch.utils._pytree import tree_flatten

from tapelaws.engine import Parameter, Tape, Tensor
from tapelaws.model.refusals import DtypeMismatch, InvalidArgument, StateMismatch, Unsupported, require_format
from tapelaws.model.tensors import Profile
from tapelaws.pytorch.conversions import from_numpy
from tapelaws.pytorch.converting.data import own_copy
from tapelaws.pytorch.converting.draws import Draws
from tapelaws.pytorch.converting.program import Run
from tapelaws.pytorch.converting.settings import PLAIN, settings_of
from tapelaws.pytorch.converting.traces import Trace, is_source, traced
from tapelaws.pytorch.converting.twins import named_tensors, twin_of

MOST_TRACES = 64
METADATA_KEY, METADATA_FORMAT = ".tapelaws", 1
"""No submodule's name starts with a dot."""


class ConvertedModel:
    """Call it as you would the module. `parameters` has each weight once, by its first name."""

    def __init__(
        self, module: Any, examples: Sequence[Any], profile: Profile, device: str, seed: int
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InvalidArgument(f"convert takes a torch.nn.Module, not {type(module).__name__}")
        Tape(profile, device)  # For its errors.
        self._module, self._profile, self._device = module, profile, device
        self._draws = _checked_draws(seed, 0)
        firsts: dict[int, str] = {}
        self._first_names = {name: firsts.setdefault(id(x), name) for name, x in named_tensors(module)}
        self._state = {name: _held(name, x) for name, x in named_tensors(module) if firsts[id(x)] == name}
        self.parameters = {
            name: self._state[name] for name, x in module.named_parameters() if x.is_floating_point()
        }
        self._traces: list[tuple[Any, Trace]] = []
        """The one that was used last comes first."""
        if examples:
            self._trace_for(*_inputs(examples, {}))

    @property
    def step(self) -> int:
        """The number of calls so far that have drawn random numbers."""
        return self._draws.step

    @step.setter
    def step(self, step: int) -> None:
        self._draws = _checked_draws(self._draws.seed, step)

    @property
    def training(self) -> bool:
        return bool(self._module.training)

    def train(self, mode: bool = True) -> Self:
        """The mode is the module's own, so it can also be set there, for any part."""
        self._module.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs, tree = _inputs(args, kwargs)
        trace, readings = self._trace_for(inputs, tree)
        tape = Tape(self._profile, self._device)
        tape._sweep_once()
        sources = list(filter(is_source, (*self._state.values(), *inputs)))
        output, buffers = trace.replay(Run(tape, sources, readings, self._draws))
        arrays = {name: x.value if isinstance(x, Tensor) else x for name, x in buffers.items()}
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not is_source(self._state[name]) and (abs(array) >= 2**24).any():
                raise Unsupported(f"{name} has reached 2**24, and the engine counts in float32")
        for name, array in arrays.items():
            self._store(name, array)
        self.step += trace.is_random
        return output

    def state_dict(self) -> "OrderedDict[str, Any]":
        """Copies, as the module's own would give them. Its metadata has all else that a run depends on."""
        twin = self._twin()
        state: Any = twin.state_dict()
        others = {name: x for name, x in twin.named_buffers() if name not in state}
        draws = {"seed": self._draws.seed, "step": self.step}
        state._metadata[METADATA_KEY] = {"format": METADATA_FORMAT, **draws, "buffers": others}
        return state  # type: ignore[no-any-return]

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Any:
        """If it raises, nothing has changed."""
        draws, twin = self._draws, self._twin()
        if saved := getattr(state, "_metadata", {}).get(METADATA_KEY):
            require_format(saved["format"], METADATA_FORMAT)
            draws = _checked_draws(saved["seed"], saved["step"])
        try:
            keys = twin.load_state_dict(state, strict)
            for name, buffer in twin.named_buffers():
                other = saved["buffers"].get(name, buffer) if saved else buffer
                if other.shape != buffer.shape:
                    raise StateMismatch(f"{name} has shape {list(buffer.shape)}, and not {list(other.shape)}")
                buffer.copy_(other)
        except (RuntimeError, TypeError) as error:
            raise StateMismatch(str(error)) from None
        for name, x in named_tensors(twin):
            if name in self._state:
                self._store(name, x.detach().numpy())
        self._draws = draws
        return keys

    def _twin(self) -> Any:
        own = {name: from_numpy(x.value) if is_source(x) else x.clone() for name, x in self._state.items()}
        return twin_of(self._module, {name: own[first] for name, first in self._first_names.items()})

    def _store(self, name: str, value: Any) -> None:
        if is_source(held := self._state[name]):
            held.value = value
        else:
            held.copy_(from_numpy(value))

    def _trace_for(self, inputs: Sequence[Any], tree: Any) -> tuple[Trace, Any]:
        if torch.is_autocast_enabled("cpu"):
            raise Unsupported("the engine has no 16-bit dtypes, and so no autocast")
        kind = (tree, list(map(_kind_of, inputs)), torch.is_grad_enabled(), settings_of(self._module))
        data = [x for x in (*self._state.values(), *inputs) if torch.is_tensor(x)]
        for position, (known, trace) in enumerate(self._traces):
            if known == kind and (readings := trace.data.readings(data)) is not None:
                self._traces.insert(0, self._traces.pop(position))
                return trace, readings
        shapes = {name: tuple(self._state[first].shape) for name, first in self._first_names.items()}
        if {name: tuple(x.shape) for name, x in named_tensors(self._module)} != shapes:
            raise InvalidArgument("the module has other parameters or buffers than it had: convert it again")
        trace = traced(self._module, self._state, self._first_names, inputs, tree)
        self._traces = [(kind, trace), *self._traces[: MOST_TRACES - 1]]
        return trace, trace.data.readings(data)


def _checked_draws(seed: Any, step: Any) -> Draws:
    for name, number in (("seed", seed), ("step", step)):
        if not isinstance(number, Integral) or not 0 <= int(number) < 2**64:
            raise InvalidArgument(f"the {name} must be an integer from 0 to 2**64 - 1, not {number!r}")
    return Draws(int(seed), int(step))


def _held(name: str, x: Any) -> Any:
    if x.is_meta or torch.nn.parameter.is_lazy(x):
        raise InvalidArgument(f"{name} has no values yet")
    _require_a_dtype_of_ours(name, x, "module")
    return Parameter(x.detach().cpu()) if x.is_floating_point() else own_copy(x)


def _require_a_dtype_of_ours(name: str, x: Any, owner: str) -> None:
    if (x.is_floating_point() or x.is_complex()) and x.dtype not in (torch.float32, torch.float64):
        raise DtypeMismatch(
            f"{name} is {x.dtype}, and the engine has float32 and float64: use {owner}.float()"
        )


def _inputs(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], Any]:
    leaves, tree = tree_flatten((tuple(args), dict(kwargs)))
    return list(map(_input, leaves)), tree


def _input(x: Any) -> Any:
    if isinstance(x, np.generic):
        x = x.item()
    elif isinstance(x, np.ndarray):
        x = from_numpy(np.asarray(x))
    if torch.is_tensor(x):
        _require_a_dtype_of_ours("an input", x, "x")
        if x.requires_grad and torch.is_grad_enabled():
            raise InvalidArgument("no gradient reaches a tensor of PyTorch: pass x.detach(), or a Parameter")
        # A mask with -inf stays data, since code often branches on it.
        is_data = not x.is_floating_point() or bool(x.isneginf().any())
        return x.detach().cpu() if is_data else x.numpy(force=True)
    if not isinstance(x, (Parameter, *PLAIN)):
        kinds = "a tensor of PyTorch, an array, a Parameter, a number, a string or None"
        raise InvalidArgument(f"an input is {kinds}, not {type(x).__module__}.{type(x).__name__}")
    return x


def _kind_of(x: Any) -> Any:
    return repr(x) if isinstance(x, PLAIN) else (type(x), tuple(x.shape), str(x.dtype))
