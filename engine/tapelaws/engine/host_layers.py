"""Which composites the host runs in a kernel of their own. A GPU expands them, to the same bits."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tapelaws.engine._native import HostLayer
from tapelaws.model.tensors import Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op

MOST_IMAGES = 4096
"""The kernel sums a weight's gradient over them as one block."""
MOST_TAPS = 2**24
"""The kernel numbers a window's taps in the tensor's dtype."""
_NO_AXIS = [1, 1, 1, 1, 0, 1]


def host_layer(op: Op, operands: Sequence[Shape], result: Shape, given: Fields) -> HostLayer | None:
    if op.name not in ("conv", "max_pool", "batch_norm", "attention") or not op.is_built_in:
        return None
    if any(0 in shape for shape in (*operands, result)):
        return None
    fields: dict[str, Any] = {**op.defaults, **given}
    if op.name == "batch_norm":
        return HostLayer(op.name, number=fields["eps"])
    fields |= op.explicit_fields(*operands, **fields) if op.explicit_fields else {}
    if op.name == "attention":
        return HostLayer(op.name, number=fields["scale"], causal=fields["causal"])
    x, kernel = operands[0], operands[1][2:] if op.name == "conv" else fields["kernel"]
    if prod(kernel) > MOST_TAPS or (op.name == "conv" and x[0] > MOST_IMAGES):
        return None
    settings = (x[2:], result[2:], kernel, fields["stride"], fields["padding"], fields["dilation"])
    return HostLayer(op.name, [_NO_AXIS, *map(list, zip(*settings, strict=True))][-2:])
