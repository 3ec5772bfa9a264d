"""Backends that are right, and round otherwise than the reference. A certificate must not fail them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapelaws.model.backend import Backend
from tapelaws.model.cases import Backward, TapeCase, TapeResult
from tapelaws.model.optimizer_cases import (
    Call,
    OptimizerCase,
    OptimizerResult,
    RuleSpec,
    options_of,
    with_leaves,
)
from tapelaws.model.optimizers.adafactor import first_eps
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array, Slot
from tapelaws.mutants import in_16_bits, regrouped_ops, regrouped_steps
from tapelaws.mutants.elementwise import flushed
from tapelaws.mutants.in_one_op import altered
from tapelaws.mutants.registry import backend_with, tape_with
from tapelaws.mutants.sums import DescendingDots
from tapelaws.ops.registry import OPS
from tapelaws.reference.arithmetic import Arithmetic, fold
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.reference.fma import fma
from tapelaws.reference.optimizers import Optimizer


class Descending(DescendingDots):
    def total(self, terms: Array) -> Array:
        return fold(terms[..., ::-1])


class Fused(Arithmetic):
    def total(self, terms: Array) -> Array:
        return np.asarray(np.ascontiguousarray(terms).sum(axis=-1))

    def multiply_add(self, a: Array, b: Array, total: Array) -> Array:
        return fma(a, b, total)


class Wide(ReferenceBackend):
    """It computes in float64, and rounds only what it gives back."""

    def run_tape(self, case: TapeCase) -> TapeResult:
        if not all(isinstance(step, Backward) for step in case.steps):
            return super().run_tape(case)
        nodes = tuple(
            node if node.args else replace(node, fields={"value": _as(node.fields["value"], "float64")})
            for node in case.nodes
        )
        steps = tuple(
            replace(step, seed=_as(step.seed, "float64")) if isinstance(step, Backward) else step
            for step in case.steps
        )
        nodes = tuple(
            replace(node, fields={"dtype": "float64"}) if node.op == "cast" else node for node in nodes
        )
        wide = super().run_tape(replace(case, nodes=nodes, steps=steps, dtype="float64"))
        values, grads = (list(map(_as, slots, case.dtypes)) for slots in (wide.values, wide.grads))
        return TapeResult(values, grads)

    def run_optimizer(self, case: OptimizerCase) -> OptimizerResult:
        calls = tuple(
            Call("grads", tuple(_as(g, "float64") for g in call.argument)) if call.name == "grads" else call
            for call in case.calls
        )
        params, spec = (
            tuple(_as(p, "float64") for p in case.params),
            with_leaves(case.spec, partial(_with_its_eps, case.dtype)),
        )
        wide = super().run_optimizer(replace(case, spec=spec, params=params, calls=calls, dtype="float64"))
        return replace(wide, params=[[_as(p, case.dtype) for p in params] for params in wide.params])


def _with_its_eps(dtype: str, spec: RuleSpec) -> RuleSpec:
    """An eps that is left to the dtype stays that of the narrow one."""
    if not isinstance(eps := getattr(o := options_of(spec), "eps", None), tuple):
        return spec
    return replace(
        spec, options={**spec.options, "eps": (first_eps(Options(**vars(o), dtype=dtype)), eps[1])}
    )


class NarrowScalars(Optimizer):
    """It rounds the learning rate and every option to the tensor's dtype first."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        def narrow(x: Any) -> Any:
            if isinstance(x, tuple):
                return tuple(map(narrow, x))
            return x if not isinstance(x, float) else float(p.dtype.type(x))

        return super().new_value(
            p, g, kept, t, narrow(lr), Options(**{name: narrow(x) for name, x in vars(o).items()})
        )


def _as(slot: Slot, dtype: str) -> Any:
    with np.errstate(all="ignore"):
        return None if slot is None else slot.astype(dtype)


VARIANTS: dict[str, Backend] = {
    name: backend_with(part, None, f"variant:{name}")
    for name, part in {
        "descending": Descending,
        "fused": Fused,
        "flushing": tape_with({op: altered(op, flushed, flushed) for op in OPS}),
        "wide": Wide,
        "narrow-scalars": NarrowScalars,
        "pytorch-ops": regrouped_ops.AS_PYTORCH,
        "jax-ops": regrouped_ops.AS_JAX,
        "mlx-ops": regrouped_ops.AS_MLX,
        "pytorch-rules": regrouped_steps.AsPyTorch,
        "optax-rules": regrouped_steps.AsOptax,
        "mlx-rules": regrouped_steps.AsMlx,
    }.items()
}
IN_16_BITS: dict[str, Backend] = {
    name: backend_with(part, None, f"variant:{name}")
    for name, part in {
        "step-by-step": in_16_bits.tape_on(in_16_bits.StepByStep),
        "through-its-steps": in_16_bits.tape_on(in_16_bits.ThroughItsSteps),
        "step-by-step-rules": in_16_bits.RoundsEachStep,
        "step-by-step-pytorch-rules": in_16_bits.RoundsEachOfPyTorchsSteps,
    }.items()
}
"""These differ from the reference only in bfloat16 and float16."""
