"""The importer, on placeholders. It leaves the roundings to the engine, and records PyTorch's part."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Dtype, Shape
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.layers import MEAN
from tapelaws.pytorch.calls import Call
from tapelaws.pytorch.conversions import to_numpy
from tapelaws.pytorch.converting.data import DataRecorder
from tapelaws.pytorch.converting.placeholders import placeholder_results
from tapelaws.pytorch.converting.program import AtOnce, Run
from tapelaws.pytorch.converting.random_ops import random_result
from tapelaws.pytorch.converting.recorder import Recorder
from tapelaws.pytorch.importer import Importer, fitted, named_in_errors
from tapelaws.pytorch.rearranging import can_rearrange, rearranged

_SAME_EVERYWHERE = {
    *("_to_copy", "clone", "copy", "fill", "zero", "full", "scalar_tensor"),
    *("where", "masked_fill", "tril", "triu", "cat", "stack", "constant_pad_nd", "repeat", "flip", "roll"),
    *("index", "index_select", "gather", "neg", "abs", "add", "sub", "rsub", "mul", "_local_scalar_dense"),
}
"""Ops that move numbers, or round once as IEEE 754 says."""
_TAKE_INDICES = {"embedding", "index_select", "gather", "scatter_add"}
_INDEX_NAMES = ("index", "indices", "mask")


def _reads_no_element(call: Call) -> bool:
    return call.makes_exact_data or call.name in ("full_like", "new_full")


def _without_drawing(call: Call) -> Any:
    with torch.random.fork_rng(devices=[]):
        return call.run()


class Tracer(Importer):
    def __init__(self) -> None:
        self.recorder, self.data, self._places = Recorder(), DataRecorder(), count()
        self.is_random = False
        super().__init__(self.recorder.literal)

    def note_direct_read(self, function: str, x: Any) -> None:
        if self.memory.holds(x):
            raise Unsupported(f"cannot read {function}: it turns a computed tensor into Python values")
        with _disable_current_modes():
            self.data.guard(x)

    def _is_computed(self, call: Call, results: Sequence[Any]) -> bool:
        if _reads_no_element(call) or not results or results[0] is None:
            return False
        if call.is_random or any(map(self.memory.holds, call.tensors)):
            return True
        if call.name in _SAME_EVERYWHERE and call.named.get("alpha", 1) == 1:
            return False
        return any(torch.is_tensor(y) and y.is_floating_point() for y in results)

    def _run(self, call: Call) -> Any:
        if call.is_view:
            if call.name == "lift_fresh":
                self.data.take_literal(call.args[0])
            return call.run()
        with named_in_errors(call):
            if not any(map(self.memory.holds, call.tensors)):
                return _without_drawing(call) if call.is_random else self.data.run(call)
            if _reads_no_element(call):  # One element will do for the placeholder, in any shape.
                like = self.data.run(
                    Call(torch.ops.aten.empty.memory_format, ((),), {"dtype": call.args[0].dtype})
                )
                return self.data.run(
                    Call(call.op, (like.expand(call.args[0].shape), *call.args[1:]), call.kwargs)
                )
            if call.target is not None:
                return call.target
            if call.name in ("_local_scalar_dense", "equal", "nonzero", "masked_select"):
                raise NotImplementedError("a Python value or a shape would depend on a computed tensor")
            for x in tree_leaves(call.named.get("indices")):
                if torch.is_tensor(x):
                    self._indices(x)  # For its error, if they are computed.
            return placeholder_results(call)

    def _written(self, call: Call) -> Any:
        if not self.memory.holds(call.target) and self._is_computed(call, [call.target]):
            with named_in_errors(call):
                self.data.note_write(call.target)
        return super()._written(call)

    def _data(self, x: Any, dtype: Dtype) -> Tensor:
        number = self.data.reading(x)
        return self.recorder.tensor(
            x.shape, dtype, lambda run: run.tape.constant(run.readings[number].astype(dtype))
        )

    def _computed(self, call: Call, result: Any, dtype: Dtype) -> list[Tensor]:
        if call.name == "arange":
            start, step = call.named.get("start", 0), call.named.get("step", 1)
            return [self.recorder.literal(start + step * np.arange(len(result), dtype=np.float64), dtype)]
        if call.is_random and not call.rule:
            drawn = partial(self._drawn, tuple(result.shape), dtype)
            return [random_result(call, partial(self.operand, dtype=dtype), drawn)]
        if call.name == "nll_loss_forward" and (loss := self._cross_entropy(dtype, *call.args)) is not None:
            return [loss]
        takes_indices = can_rearrange(call) or call.name in _TAKE_INDICES
        if takes_indices and result.is_floating_point() and not call.fills_a_mask(self.memory.holds):
            return [self._with_each_calls_indices(call, result, dtype)]
        if (
            call.name == "native_batch_norm"
            and call.named["training"]
            and call.named["running_mean"] is not None
        ):
            self._update_statistics(call.named, dtype)
        return super()._computed(call, result, dtype)

    def _drawn(self, shape: Shape, dtype: Dtype, kind: str, *settings: float) -> Tensor:
        place, self.is_random = next(self._places), True
        return self.recorder.tensor(
            shape,
            dtype,
            lambda run: run.tape.constant(getattr(run.draws, kind)(place, shape, dtype, *settings)),
        )

    def _with_each_calls_indices(self, call: Call, result: Any, dtype: Dtype) -> Tensor:
        given = [x for name in _INDEX_NAMES for x in tree_leaves(call.named.get(name)) if torch.is_tensor(x)]
        for x in given:
            self._indices(x)  # For its error, if they are computed.
            if x.dtype == torch.bool:
                self.data.guard(x, np.count_nonzero)
        numbers = {id(x): self.data.reading(x) for x in given}
        theirs, shape = [x for x in call.tensors if id(x) not in numbers], result.shape
        positions = {id(x): position for position, x in enumerate(theirs)}

        def apply(ours: Sequence[Tensor], indices: Callable[[Any], Any]) -> Tensor:
            def operand(x: Any) -> Tensor:
                return ours[positions[id(x)]] if torch.is_tensor(x) else ours[0].new_tensor(x)

            with named_in_errors(call, (NotImplementedError,)):
                if can_rearrange(call):
                    return fitted(rearranged(call, operand, indices, lambda x: x.numel() < 2), shape)
                return fitted(call.apply(operand, indices)[0], shape)

        def compute(run: Run, *operands: Any) -> Any:
            at_once = AtOnce(run.tape)
            return apply([Tensor(at_once, x) for x in operands], lambda x: run.readings[numbers[id(x)]])._held

        operands = [self.operand(x, dtype) for x in theirs]
        apply(operands, to_numpy)  # For its errors. No output will need these steps.
        return self.recorder.tensor(shape, dtype, compute, *operands)

    def _cross_entropy(
        self, dtype: Dtype, scores: Any, targets: Any, weight: Any, reduction: int, ignored: int
    ) -> Tensor | None:
        """The mean of `nll_loss` after `log_softmax` is one kernel of ours."""
        step = self.operand(scores, dtype)._held
        if step.op != "log_softmax" or len(step.shape) != 2 or weight is not None or reduction != MEAN:
            return None
        self._indices(targets)  # For its error, if they are computed.
        number = self.data.reading(targets)

        def compute(run: Run, logits: Any) -> Any:
            [rows] = np.nonzero(run.readings[number] != ignored)
            counted = logits if len(rows) == logits.shape[0] else logits.index_select(0, rows)
            return (
                counted.cross_entropy(run.readings[number][rows]) if len(rows) else counted.sum() + math.nan
            )

        return self.recorder.tensor((), dtype, compute, Tensor(self.recorder, step.operands[0]))

    def _update_statistics(self, named: dict[str, Any], dtype: Dtype) -> None:
        """The op's schema does not say that it writes them."""
        x, momentum = self.operand(named["input"], dtype).stop_gradient(), named["momentum"]
        axes = [0, *range(2, x.ndim)]
        mean = x.mean(axes, keepdims=True)
        deviations = x - mean
        variance = (deviations * deviations).sum(axes) / (x.size // x.shape[1] - 1)
        for name, batch in (("running_mean", mean.reshape(x.shape[1])), ("running_var", variance)):
            if not self.memory.holds(named[name]):
                raise NotImplementedError("its running statistics are no buffers")
            self.memory.write(
                named[name], self.operand(named[name], dtype) * (1 - momentum) + batch * momentum
            )
