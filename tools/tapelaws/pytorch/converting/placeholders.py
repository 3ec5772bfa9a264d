"""What a module is traced on: tensors on the CPU whose memory is never touched, and so takes no room."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tapelaws.model.refusals import Unsupported
from tapelaws.pytorch.calls import Call

_READ_ALL = {"tolist", "numpy", "__array__", "__dlpack__", "tensor", "as_tensor", "new_tensor", "asarray"}
_READ_INTEGERS = {
    *("tensor_split", "_pack_padded_sequence", "_pad_packed_sequence"),
    *("lstm", "gru", "rnn_tanh", "rnn_relu", "ctc_loss"),
}


def placeholder_results(call: Call) -> Any:
    """An index stays as it is, since the shape of `x[mask]` depends on its elements."""

    def without_elements(x: Any) -> Any:
        if isinstance(x, torch.device):
            return torch.device("meta")
        return _laid_out_as(x, "meta") if torch.is_tensor(x) else x

    named = {
        name: x if name == "indices" else tree_map(without_elements, x) for name, x in call.named.items()
    }
    return tree_map_only(torch.Tensor, lambda y: _laid_out_as(y, "cpu"), call.with_arguments(call.op, named))


def _laid_out_as(x: Any, device: str) -> Any:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device)


class DirectReads(TorchFunctionMode):  # type: ignore[misc]
    """Reports each tensor whose elements a function reads by their address, where no ATen op shows it."""

    def __init__(self, report: Callable[[str, Any], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if function == torch.Tensor.data.__set__ and args[0].requires_grad:
            raise Unsupported("cannot read an assignment to the .data of a tensor that takes a gradient")
        given = [*args, *kwargs.values()] if name in _READ_ALL | _READ_INTEGERS else []
        if name.endswith(("tensor", "asarray")):  # A whole tensor is copied by an op.
            given = [x for x in given if not torch.is_tensor(x)]
        for x in filter(torch.is_tensor, tree_leaves(given)):
            if name in _READ_ALL or not x.is_floating_point():
                self._report(name, x)
        return function(*args, **kwargs)
