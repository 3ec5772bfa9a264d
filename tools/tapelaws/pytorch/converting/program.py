"""The ops of a traced forward pass, and their replay on a tape of the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tapelaws import engine
from tapelaws.engine.composites import apply_op
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops import Op
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.pytorch.converting.draws import Draws


class Run(NamedTuple):
    """All that differs from one replay to the next."""

    tape: engine.Tape
    sources: Sequence[Any]
    """The parameters, buffers and inputs that are floating point."""
    readings: Mapping[int, Array]
    draws: Draws


@dataclass(frozen=True, eq=False)
class Step:
    shape: Shape
    dtype: str
    compute: Callable[..., engine.Tensor]
    """From the run, and then a tensor for each operand."""
    operands: Sequence["Step"] = ()
    op: str = ""
    fields: Fields = field(default_factory=dict)


class Program:
    """Only the steps that lead to an output, each with the tensors that nothing needs after it."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Step]) -> None:
        self._outputs, self._steps, needed = outputs, list[tuple[Step, set[Step]]](), set(outputs)
        for step in reversed(steps):
            if step in needed:
                self._steps.append((step, set(step.operands) - needed))
                needed.update(step.operands)
        self._steps.reverse()

    def outputs(self, run: Run) -> list[engine.Tensor]:
        tensors: dict[Step, engine.Tensor] = {}
        for step, finished in self._steps:
            tensors[step] = step.compute(run, *[tensors[operand] for operand in step.operands])
            for operand in finished:
                del tensors[operand]
        return [tensors[step] for step in self._outputs]


def on_the_tape(op: Op, operands: Sequence[engine.Tensor], fields: Fields) -> engine.Tensor:
    if op.name == "stop_gradient":  # As a constant, it lets the tape keep nothing for what follows.
        return operands[0]._detached()
    return apply_op(operands[0], op, operands, fields)


class AtOnce(Interpreter[engine.Tensor]):
    """For a rule that takes indices. They are fields of our ops, so the rule runs again at each replay."""

    def __init__(self, tape: engine.Tape) -> None:
        self._tape = tape

    def value(self, op: Op, operands: Sequence[engine.Tensor], fields: Fields) -> engine.Tensor:
        return on_the_tape(op, operands, fields)

    primitive = value

    def constant(self, value: Array, beside: engine.Tensor) -> engine.Tensor:
        return self._tape.constant(value.astype(beside.dtype))

    def summed_to(self, contribution: Any, shape: Shape) -> Any:
        raise AssertionError("the engine sweeps its own tape")
