"""One call of an ATen op, and what its schema says of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tapelaws.model.tensors import Array
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten import RULES

_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit", "out"}
_INDICES = {"index", "indices", "repeats"}
_EXACT_FACTORIES = {"eye", "empty_strided", "new_empty_strided", "empty_permuted", "_efficientzerotensor"} | {
    form.format(kind) for kind in ("zeros", "ones", "empty") for form in ("{}", "new_{}", "{}_like")
}
_FACTORIES = {"full", "new_full", "full_like", "scalar_tensor", "arange"}
_COUNTING = {
    "sum",
    "cumsum",
    "add",
    "sub",
    "rsub",
    "mul",
    "where",
    "masked_fill",
    "_to_copy",
    "clone",
    "copy",
}
"""What keeps whole numbers whole."""


@cache
def _functional(op: Any) -> Any:
    """The overload that returns what this one writes in place, or into `out`."""
    name = op.overloadpacket.__name__
    packet = getattr(getattr(torch.ops, op.namespace), name.removesuffix("_"), None)
    wanted = [str(one.type) for one in op._schema.arguments if not one.is_out]
    overloads = [getattr(packet, one) for one in packet.overloads()] if packet else []
    return next((one for one in overloads if [str(x.type) for x in one._schema.arguments] == wanted), op)


@dataclass(frozen=True)
class Call:
    op: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    @property
    def title(self) -> str:
        return f"{self.op.namespace}.{self.op.overloadpacket.__name__}"

    @cached_property
    def name(self) -> str:
        """Of an op of ATen's own. In place, it is that of the op that is not."""
        return str(self.op.overloadpacket.__name__.removesuffix("_")) if self.op.namespace == "aten" else ""

    @cached_property
    def named(self) -> dict[str, Any]:
        names = (one.name for one in self.op._schema.arguments)
        return dict(zip(names, self.args, strict=False)) | dict(self.kwargs)

    @property
    def tensors(self) -> list[Any]:
        return [x for x in tree_leaves((self.args, self.kwargs_without_out)) if torch.is_tensor(x)]

    @property
    def kwargs_without_out(self) -> dict[str, Any]:
        return {name: x for name, x in self.kwargs.items() if name != "out"}

    @property
    def functional(self) -> Any:
        return self.op if self.target is None else _functional(self.op)

    @cached_property
    def target(self) -> Any:
        """The tensor that it writes, if any."""
        written = [
            one.name for one in self.op._schema.arguments if one.alias_info and one.alias_info.is_write
        ]
        return next((self.named[name] for name in written if name in ("self", "out")), None)

    @property
    def changes_its_view(self) -> bool:
        return torch.Tag.inplace_view in self.op.tags

    @property
    def is_view(self) -> bool:
        return bool(self.op.is_view) or self.changes_its_view or self.name == "_unsafe_view"

    @property
    def is_elementwise(self) -> bool:
        return torch.Tag.pointwise in self.op.tags

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.op.tags

    @property
    def is_composite(self) -> bool:
        return bool(self.op._can_decompose())

    @property
    def makes_exact_data(self) -> bool:
        return self.name in _EXACT_FACTORIES

    @property
    def makes_numbers(self) -> bool:
        return self.name in _FACTORIES

    def is_logic(self, result: Any) -> bool:
        """Whether a result that is not floating point is a truth value, or a count of them."""
        are_whole = not any(x.is_floating_point() for x in self.tensors)
        return result.dtype == torch.bool or (are_whole and self.name in _COUNTING)

    def fills_a_mask(self, is_computed: Callable[[Any], bool]) -> bool:
        """`x[mask] = number`, whose shapes do not depend on the mask."""
        if self.name != "index_put" or self.named.get("accumulate") or self.args[2].numel() != 1:
            return False
        first, *others = self.args[1]
        return not others and first.dtype == torch.bool and is_computed(first)

    def computing_dtype(self, result: Any) -> Any:
        """A comparison is made in its operands' dtype."""
        floats = [x for x in self.tensors if x.is_floating_point()]
        if result.dtype.is_floating_point or result.dtype.is_complex or not floats:
            return result.dtype
        return torch.result_type(floats[0], floats[-1])

    @cached_property
    def rule(self) -> Callable[..., Any] | None:
        name = self.name.replace("bitwise_", "logical_")
        return RULES.get(f"{name}.{self.op._overloadname}") or RULES.get(name)

    def apply(self, operand: Callable[[Any], Tensor], indices: Callable[[Any], Array]) -> list[Tensor]:
        """Its rule, with each of PyTorch's tensors replaced by one of these."""
        assert self.rule
        ours = {
            name: tree_map_only(torch.Tensor, indices if name in _INDICES else operand, x)
            for name, x in self.named.items()
            if name not in _PLACEMENT or name not in self.kwargs
        }
        values = self.with_arguments(self.rule, ours)
        return values if isinstance(values, list) else [values]

    def with_arguments(self, function: Callable[..., Any], named: Mapping[str, Any]) -> Any:
        """Each is passed as it was in this call: by position, or by name."""
        args = [x for name, x in named.items() if name not in self.kwargs]
        return function(*args, **{name: x for name, x in named.items() if name in self.kwargs})
