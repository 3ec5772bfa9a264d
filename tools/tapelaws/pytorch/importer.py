"""Runs a PyTorch function, and applies our ops beside each of its own. Only the forward pass is read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, TypeAlias

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tapelaws.model.refusals import Refusal, Unsupported
from tapelaws.model.tensors import Array, Dtype
from tapelaws.ops import Tensor
from tapelaws.pytorch.calls import Call
from tapelaws.pytorch.conversions import dtype_named, to_numpy
from tapelaws.pytorch.exactness import in_float64, is_exact
from tapelaws.pytorch.memory import Memory
from tapelaws.pytorch.rearranging import can_rearrange, rearranged

Constant: TypeAlias = Callable[[Array, Dtype], Tensor]
"""From numbers that need not be of that dtype yet."""


def imported(
    function: Callable[[], Sequence[Any]], inputs: Sequence[tuple[Any, Tensor]], constant: Constant
) -> tuple[list[tuple[Any, Tensor]], bool]:
    """Each tensor that `function` returns, with ours for it; and whether it read any other that is trained.

    `inputs` pairs tensors that the function will read with ours. Any other that it reads is a constant.
    """
    importer = Importer(constant)
    for theirs, ours in inputs:
        importer.memory.hold(theirs, ours)
    with torch.enable_grad():
        with importer:
            outputs = function()
        require_plain_autograd(outputs, [theirs for theirs, _ in inputs], importer.read)
        return [(y, importer.operand(y, dtype_named(y.dtype))) for y in outputs], importer.has_read_parameters


def require_plain_autograd(outputs: Sequence[Any], inputs: Sequence[Any], read: Sequence[Any]) -> None:
    if any(x._backward_hooks for x in (*read, *outputs)):
        raise Unsupported("cannot read register_hook: a hook is code of its own")
    pending, seen = [y.grad_fn for y in outputs], {None, *(x.grad_fn for x in inputs)}
    while pending:
        if (node := pending.pop()) in seen:
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            name = node.name().removesuffix("Backward")
            raise Unsupported(f"cannot read the autograd.Function {name}: its backward is code of its own")
        seen.add(node)
        pending += [older for older, _ in node.next_functions]


class Importer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, constant: Constant) -> None:
        super().__init__()
        self.memory, self._constant = Memory(), constant
        self.has_read_parameters, self.read = False, list[Any]()
        self._decomposing: list[tuple[Call, Dtype]] = []
        """The calls whose decompositions are running, from the outermost, each with its dtype."""

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Call(op, args, kwargs or {})
        if call.is_composite and (call.is_view or (self._decomposing and not call.rule)):
            with self:  # Autograd would have taken it apart, but a decomposition runs below that.
                return op.decompose(*call.args, **call.kwargs)
        if call.is_view:
            return self._viewed(call)
        if call.target is not None:
            return self._written(call)
        results = self._run(call)
        if self._is_computed(call, tree_leaves(results)):
            self._hold(call, tree_leaves(results))
        return results

    def _run(self, call: Call) -> Any:
        return call.run()

    def _data(self, x: Any, dtype: Dtype) -> Tensor:
        return self._constant(to_numpy(x), dtype)

    def _is_computed(self, call: Call, results: Sequence[Any]) -> bool:
        """Otherwise its results are data: they depend on nothing of ours, and no rounding has moved them."""
        if call.makes_exact_data or not results or results[0] is None:
            return False
        if any(map(self.memory.holds, call.tensors)):
            return True
        return any(torch.is_tensor(y) and y.is_floating_point() for y in results) and not is_exact(call)

    def _viewed(self, call: Call) -> Any:
        results, base = self._run(call), call.args[0]
        if self.memory.holds(base) and not self.memory.is_unread(base):
            views = tree_leaves(results)
            with named_in_errors(call):
                if any(view.dtype != base.dtype for view in views):
                    raise NotImplementedError("it reads the same bits in another dtype")
                # A rule is quicker than following the addresses.
                if call.rule and not call.changes_its_view:
                    values = call.apply(self.memory.read, self._indices)
                    for view, value in zip(views, values, strict=True):
                        self.memory.hold(view, fitted(value, view.shape))
        return results

    def _written(self, call: Call) -> Any:
        target = call.target
        if self._is_computed(call, [target]):
            if not self.memory.holds(target):
                whole = target.as_strided([target.untyped_storage().nbytes() // target.itemsize], [1], 0)
                self.memory.hold(whole, self._data(whole, self._dtype_for(target.dtype)))
            [value] = self._values(call, [target])
            if self._hides_a_write(target):  # The gradient goes on to what was there before.
                before = self.memory.read(target)
                value = value.stop_gradient() + (before - before.stop_gradient())
            self.memory.write(target, value)
        return self._run(call)

    def _hides_a_write(self, target: Any) -> bool:
        is_tracked = self.memory.owner_of(target).requires_grad
        return is_tracked and not self._decomposing and not (torch.is_grad_enabled() and target.requires_grad)

    def _hold(self, call: Call, results: Sequence[Any]) -> None:
        values = self._values(call, results)
        for position, y in enumerate(results):
            if position < len(values):
                self.memory.hold(y, values[position])
            elif torch.is_tensor(y):
                self.memory.leave_unread(y, f"cannot read result {position} of {call.title}, only the first")

    def _values(self, call: Call, results: Sequence[Any]) -> list[Tensor]:
        with named_in_errors(self._decomposing[0][0] if self._decomposing else call):
            if not torch.is_tensor(results[0]):
                raise NotImplementedError("it turns a computed tensor into a Python value")
            dtype = self._dtype_for(call.computing_dtype(results[0]))
            pairs = zip(self._computed(call, results[0], dtype), results, strict=False)
            return [_cast(fitted(value, y.shape), self._dtype_for(y.dtype)) for value, y in pairs]

    def _computed(self, call: Call, result: Any, dtype: Dtype) -> list[Tensor]:
        def operand(x: Any) -> Tensor:
            return self.operand(x, dtype)

        if call.makes_numbers:
            return [self._constant(to_numpy(in_float64(call)), dtype)]
        if not result.dtype.is_floating_point and not call.is_logic(result):
            raise NotImplementedError("it makes integers of computed values")
        if call.fills_a_mask(self.memory.holds):
            mask, x = call.args[1][0], call.args[0]
            leading = operand(mask).reshape((*mask.shape, *[1] * (x.ndim - mask.ndim)))
            return [leading.where(operand(call.args[2]).reshape(()), operand(x))]
        if can_rearrange(call):
            return [rearranged(call, operand, self._indices, _is_one_number)]
        if call.rule and (values := call.apply(operand, self._indices))[0] is not NotImplemented:
            return values
        return self._decomposed(call, result, dtype)

    def _decomposed(self, call: Call, result: Any, dtype: Dtype) -> list[Tensor]:
        """On stand-ins, since below autograd nothing says which tensors take a gradient."""
        if call.is_random:
            raise NotImplementedError("it is random")
        is_circular = any(call.op is outer.op for outer, _ in self._decomposing)
        formula = getattr(call.op, "impl_aten", None) or decomposition_table.get(call.functional)
        if is_circular or not formula:
            raise NotImplementedError

        def stand_in(x: Any) -> Any:
            """The gradient of an elementwise op is rounded before a broadcast is undone."""
            stretched = (x.expand(result.shape) if call.is_elementwise else x).detach()
            copy = self._run(Call(torch.ops.aten.clone.default, [stretched], {}))
            if self.memory.holds(x):
                value = self.operand(x, dtype if x.is_floating_point() else dtype_named(x.dtype))
                self.memory.hold(copy, fitted(value, copy.shape))
            return copy

        args, kwargs = tree_map_only(torch.Tensor, stand_in, (call.args, call.kwargs_without_out))
        self._decomposing.append((call, dtype))
        try:
            with self:
                results = tree_leaves(formula(*args, **kwargs))
            if results[0] is NotImplemented:
                raise NotImplementedError
            return [self.operand(y, dtype) for y in results]
        finally:
            self._decomposing.pop()

    def _dtype_for(self, dtype: Any) -> Dtype:
        """A decomposition widens to float32, but the op's own backward may round at each step."""
        return (
            self._decomposing[0][1] if self._decomposing and dtype.is_floating_point else dtype_named(dtype)
        )

    def operand(self, x: Any, dtype: Dtype) -> Tensor:
        if not self.memory.holds(x):
            self.has_read_parameters |= x.requires_grad
            return self._data(x, dtype)
        value = _cast(self.memory.read(x), dtype)
        self.read.append(x)
        # A view that was taken under no_grad says that it requires a gradient, but it has no grad_fn.
        is_tracked = self._decomposing or (
            torch.is_grad_enabled() and (x.grad_fn is not None or self._is_leaf(x))
        )
        return value if is_tracked else value.stop_gradient()

    def _is_leaf(self, x: Any) -> bool:
        return bool(x.requires_grad) and x is self.memory.owner_of(x)

    def _indices(self, x: Any) -> Array:
        if self.memory.holds(x):
            self.memory.read(x)  # It says why, if these are the indices of a maximum or a sort.
            raise NotImplementedError("its indices depend on computed values")
        return to_numpy(x)


def _is_one_number(x: Any) -> bool:
    return len(x.unique()) < 2 and not x.requires_grad


def _cast(x: Tensor, dtype: Dtype) -> Tensor:
    return x if x.dtype == dtype else x.cast(dtype)


def fitted(x: Tensor, shape: Sequence[int]) -> Tensor:
    if x.shape == tuple(shape):
        return x
    return x.reshape(tuple(shape)) if x.size == prod(shape) else x.broadcast_to(tuple(shape))


@contextmanager
def named_in_errors(
    call: Call, kinds: tuple[type[Exception], ...] = (NotImplementedError, Refusal)
) -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except kinds as error:
        raise Unsupported(f"cannot read {call.title}{': ' * bool(str(error))}{error}") from None
