"""Whether an op on known numbers rounds. One that does not, such as a step in making a mask, gives data."""

from typing import Any

import torch
from torch.utils._pytree import tree_map

from tapelaws.pytorch.calls import Call

MASKING = -(2.0**13)
"""It makes no difference how a number below this is rounded."""


def in_float64(call: Call) -> Any:
    def widened(x: Any) -> Any:
        if isinstance(x, torch.dtype):
            return torch.float64 if x.is_floating_point else x
        return x.double() if torch.is_tensor(x) and x.is_floating_point() else x

    args, kwargs = tree_map(widened, (call.args, call.kwargs_without_out))
    return call.functional(*args, **kwargs | ({"dtype": torch.float64} if call.makes_numbers else {}))


def is_exact(call: Call) -> bool:
    if call.is_random or not call.name or (call.target is not None and call.functional is call.op):
        return False
    try:
        wide, result = in_float64(call), call.functional(*call.args, **call.kwargs_without_out)
    except RuntimeError:  # The op or the device has no float64.
        return False
    if not torch.is_tensor(wide) or wide.dtype != torch.float64:
        return _is_short(wide)
    return bool(((wide == result.float()) | ((wide < MASKING) & (result < MASKING))).all())


def _is_short(result: Any) -> bool:
    """What an op makes of integers alone has PyTorch's default dtype. A rounded one fills all its bits."""
    return getattr(result, "dtype", None) == torch.float32 and bool((result == result.half()).all())
