"""What an op in 16 bits means: widen the operands, compute in float32, and round each result once."""

from collections.abc import Callable, Sequence

from tapelaws.model.tensors import HALF_DTYPES
from tapelaws.ops.interpreter import Held, Interpreter, Vjp
from tapelaws.ops.registry import OPS


def through_float32(
    on: Interpreter[Held],
    op: str,
    operands: Sequence[Held],
    recorded: Callable[[Sequence[Held]], tuple[Held, Vjp[Held]]],
) -> tuple[Held, Vjp[Held]]:
    """`recorded` gives the op's value and VJP. All that one operand is sent is added up before it rounds."""
    if not operands or op == "cast" or (dtype := on.dtype_of(operands[0])) not in HALF_DTYPES:
        return recorded(operands)

    def cast(x: Held, to: str) -> Held:
        return on.value(OPS["cast"], [x], {"dtype": to})

    y, vjp = recorded([cast(x, "float32") for x in operands])

    def rounded_vjp(g: Held) -> list[tuple[int, Held]]:
        totals: dict[int, Held] = {}
        for position, part in vjp(cast(g, "float32")):
            totals[position] = on.accumulate(totals.get(position), part)
        return [(position, cast(totals[position], dtype)) for position in sorted(totals)]

    return cast(y, dtype), rounded_vjp
