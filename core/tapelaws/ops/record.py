"""All that tapelaws knows of one op."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, TypeVar

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import Shape
from tapelaws.ops.fields import REQUIRED, Field, Fields
from tapelaws.ops.foreign import require_no_bools
from tapelaws.ops.samples import Samples

Function = TypeVar("Function", bound=Callable[..., Any])


class NoTensor(InvalidArgument):
    """An op is called on tensors of another library."""


@dataclass(eq=False, repr=False)
class Op:
    name: str
    statement: str
    arity: int
    """The least number of operands."""
    most_operands: float
    fields: Mapping[str, Field]
    samples: Samples
    body: Callable[..., Any] | None = None
    """Its definition in other ops. A primitive has none."""
    shape_rule: Callable[..., Shape] | None = None
    """From the operands' shapes and the fields. Without one, the body is traced."""
    meaning: Callable[..., Any] | None = None
    """What it computes in real numbers, on mpmath's."""
    exact: bool = False
    """On small integers it gives integers, and so do its gradients."""
    infix: str | None = None
    explicit_fields: Callable[..., Fields] | None = None
    """From the operands' shapes and the fields, those fields whose default depends on a shape."""
    features: Mapping[str, str] = field(default_factory=dict)
    """Some fields, each with the feature that a backend must list to be given it."""
    is_fused: bool = False
    """It has a body, and the engine has a kernel with the same bits."""
    sends_nothing: bool = False
    is_built_in: bool = False
    vjp: Callable[..., Any] | None = None
    on_balls: Callable[..., Any] | None = None
    is_bound_derived: bool = False
    """Whether `on_balls` only follows another formula, op by op."""

    def derivative(self, vjp: Function) -> Function:
        """Decorates `vjp(g, y, *operands, **fields)`, which is written in ops. y is the value.

        It returns what each operand is sent: a tensor, None, or a list of tensors to send in turn.
        Each is then summed to its operand's shape.
        """
        if not self.is_built_in:  # It may have been called already.
            from tapelaws.ops.tracing import forget_traces

            forget_traces()
        self.vjp = vjp
        return vjp

    def bound(self, on_balls: Function) -> Function:
        """Decorates `on_balls(*operands, **fields)`, which gives the ball around the value.

        It may also give a function from the gradient's ball to each operand's. What it leaves out is derived.
        """
        self.on_balls = on_balls
        return on_balls

    def __call__(self, *arguments: Any, **fields: Any) -> Any:
        """On the tensors of a body or of the engine. Numbers and arrays among them become constants."""
        for name in self.operand_names[len(arguments) :] if fields else ():
            if name not in fields:
                break
            arguments += (fields.pop(name),)
        count = int(min(len(arguments), self.most_operands))
        operands, in_order = list(arguments[:count]), dict(zip(self.fields, arguments[count:], strict=False))
        while len(operands) > self.arity and operands[-1] is None:
            operands.pop()
        if count < self.arity or count + len(in_order) < len(arguments) or in_order.keys() & fields.keys():
            names = f" and the fields {', '.join(self.fields)}" if self.fields else ""
            raise InvalidArgument(f"{self.name} takes {self.operand_count} operands{names}")
        for operand in operands:
            if hasattr(type(operand), "_apply_op"):
                return operand._apply_op(self, operands, self.checked(in_order | fields))
        raise NoTensor(f"{self.name} needs a tensor of tapelaws among its operands")

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """Its operands and then its fields, without their types."""
        listed = inspect.signature(self.body or self.shape_rule).parameters.values()  # type: ignore[arg-type]
        return [one.replace(annotation=one.empty) for one in listed]

    @property
    def usage(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def checked(self, given: Fields) -> dict[str, Any]:
        """The fields as plain values. None stands for one that is left out."""
        for name in given.keys() - self.fields.keys():
            raise InvalidArgument(no_such(f"field of {self.name}", name, self.fields))
        fields = {name: self.fields[name].checked(name, x) for name, x in given.items() if x is not None}
        for name in self.required - fields.keys():
            raise InvalidArgument(f"{self.name} needs the field {name}")
        return fields

    def require_no_bools(self, given: Fields) -> None:
        """For the fields of a node that was built in Python, which have not been through `checked`."""
        for name in given.keys() & self.fields.keys():
            if self.fields[name].takes_integers:
                require_no_bools(name, given[name])

    def shape(self, *operands: Shape, **fields: Any) -> Shape:
        if self.shape_rule:
            return self.shape_rule(*operands, **self.defaults | fields)
        from tapelaws.ops.tracing import traced

        body = traced(self, operands, fields, order=0).body
        return body.shapes[body.outputs[0]]

    def broadcasts(self, operands: Sequence[Shape]) -> bool:
        """Whether one of these operands is stretched to fit another."""
        own = self.samples.own_axes
        return own is not None and len({shape[: len(shape) - own] for shape in operands}) > 1

    @property
    def is_differentiable(self) -> bool:
        return bool(self.vjp or self.body) and not self.sends_nothing

    @property
    def has_kernel(self) -> bool:
        return self.is_fused or not self.body

    @property
    def has_own_bound(self) -> bool:
        """Any other is derived from the body, and says less near the ends of the dtype's range."""
        return bool(self.on_balls or not self.body) and not self.is_bound_derived

    @property
    def has_a_meaning_law(self) -> bool:
        """The bits of a composite, and those of an elementary function, are not plainly what it means."""
        return bool(self.body) or "magnitudes" in self.samples.hazards

    @property
    def takes_any_that_fit(self) -> bool:
        """Whether its operands may have other shapes than its samples draw: it broadcasts, or joins them."""
        return self.samples.own_axes is not None or self.most_operands == inf

    @property
    def operand_count(self) -> str:
        if self.most_operands == self.arity:
            return str(self.arity)
        return f"{self.arity} to {self.most_operands}".replace("to inf", "or more")

    @cached_property
    def operand_names(self) -> list[str]:
        function = self.body or self.shape_rule
        assert function
        return [name for name in inspect.signature(function).parameters if name not in self.fields]

    def operand_name(self, position: int) -> str:
        return f"operand {position}" if self.most_operands == inf else self.operand_names[position]

    @cached_property
    def required(self) -> set[str]:
        return {name for name, one in self.fields.items() if one.default is REQUIRED}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: one.default for name, one in self.fields.items() if name not in self.required}

    def __repr__(self) -> str:
        return f"<op {self.name}>"
