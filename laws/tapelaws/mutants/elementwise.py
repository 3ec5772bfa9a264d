"""Faults in the ops that work element by element."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.in_one_op import altered, wrong_value, wrong_vjp
from tapelaws.mutants.registry import mutant, right
from tapelaws.ops.library.gelu import A, B
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.elementary import LOG2_E
from tapelaws.reference.primitives import Recorded

wrong_value("sub", "sub_by_negation", "It is -(b - a), so -0.0 where they are equal.", lambda a, b: -(b - a))
wrong_value("div", "div_by_reciprocal", "It multiplies by 1 / b.", lambda a, b: a * (1 / b))
wrong_value("neg", "neg_from_zero", "It leaves +0.0 as it is.", lambda x: 0 - x)
wrong_value("relu", "relu_by_mask", "A mask gives -0.0 below zero.", lambda x: x * (-x).less(0))
wrong_value("sqrt", "sqrt_by_inverse_root", "It is x times its inverse root.", lambda x: x * (1 / x.sqrt()))
wrong_value("exp", "exp_by_squaring", "It is an ulp or two off.", lambda x: (x / 2).exp() ** 2)
wrong_value("log", "log_through_base_two", "It rounds thrice.", lambda x: (x.log() * LOG2_E) * (1 / LOG2_E))
wrong_value("tanh", "tanh_cancels", "It cancels near zero.", lambda x: 1 - 2 / ((x + x).exp() + 1))
wrong_value(
    "gelu", "gelu_cancels", "1 + tanh cancels.", lambda x: x * (1 + (x * (A + B * (x * x)) / 2).tanh()) / 2
)
wrong_value(
    "pow",
    "pow_inverts_first",
    "For a negative exponent, it raises 1 / x.",
    lambda x, exponent: (1 / x if exponent < 0 else x) ** abs(exponent),
)

wrong_vjp("sub", "negation_from_zero", "It leaves +0.0 as it is.", lambda g, *_: (g, 0 - g), "vjp.negation")
wrong_vjp("div", "div_vjp_squares", "b * b overflows sooner.", lambda g, y, a, b: (g / b, -(g * a) / (b * b)))
wrong_vjp("neg", "neg_vjp_from_zero", "It leaves +0.0 as it is.", lambda g, y, x: 0 - g)
wrong_vjp("relu", "relu_passes_at_zero", "g passes where x is zero.", lambda g, y, x: x.less(0).where(0, g))
wrong_vjp("sqrt", "sqrt_vjp_by_reciprocal", "It multiplies by 0.5 / y.", lambda g, y, x: g * (0.5 / y))
wrong_vjp("exp", "exp_vjp_of_expm1", "It loses a small y.", lambda g, y, x: g * (y - 1) + g)
wrong_vjp("log", "log_vjp_by_reciprocal", "It multiplies by 1 / x.", lambda g, y, x: g * (1 / x))
wrong_vjp("tanh", "tanh_vjp_factored", "It factors 1 - y * y.", lambda g, y, x: g * ((1 - y) * (1 + y)))
wrong_vjp(
    "gelu", "gelu_gate_frozen", "Its gate is a constant.", lambda g, y, x: g * (y / x), "calculus.smooth"
)
wrong_vjp("pow", "pow_vjp_by_quotient", "It is NaN at 0.", lambda g, y, x, exponent: g * (exponent * y / x))


def flushed(x: Array) -> Array:
    return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)


for _op in ("add", "mul"):
    _fault = "Its subnormal results become zero."
    mutant(f"{_op}_flushes_to_zero", caught_by=f"value.{_op}", op=_op, fault=_fault)(
        altered(_op, flushed, flushed)
    )


@mutant("negated_after_sum", caught_by="vjp.sub", op="sub")
def negated_after_sum(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`sub` sums its gradient first, and negates it afterwards."""
    return a - b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, -ar.sum_to(g, b.shape))]


@mutant("square_doubled", caught_by="vjp.mul", op="mul")
def square_doubled(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`x * x` sends one contribution of 2 g x in place of two."""
    return (a * b, lambda g: [(0, 2 * (g * a))]) if a is b else right("mul")(ar, a, b)


@mutant("gelu_vjp_overflows", caught_by="vjp.gelu", op="gelu")
def gelu_vjp_overflows(ar: Arithmetic, x: Array) -> Recorded:
    """The VJP of `gelu` is NaN where its exponential overflows."""
    value, vjp = right("gelu")(ar, x)
    return value, lambda g: vjp(np.where((value == 0) & (x < -1), np.nan, g))


@mutant("vector_tail_skipped", caught_by="edges.cells", op="mul")
def vector_tail_skipped(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """Past 256 elements, `mul` leaves out those that do not fill a last vector of 16."""
    value, vjp = right("mul")(ar, a, b)
    if value.size > 256:
        value.flat[value.size // 16 * 16 :] = 0
    return value, vjp
