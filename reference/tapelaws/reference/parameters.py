"""Parameters, and what is done to their gradients between a sweep and a step: clipping and unscaling."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tapelaws.model.fitting import wrong_kind
from tapelaws.model.ranges import number
from tapelaws.model.refusals import DtypeMismatch, ShapeMismatch
from tapelaws.model.schedule_settings import checked
from tapelaws.model.states import ScalerState, State
from tapelaws.model.tensors import Array, Slot, widened
from tapelaws.reference.arithmetic import Arithmetic

CLIP_EPS = 1e-6
"""Added to the norm before it divides, as in PyTorch."""


class Parameter:
    def __init__(self, value: Array) -> None:
        self.value = value.copy()
        self._grad: Slot = None

    @property
    def grad(self) -> Slot:
        return self._grad

    @grad.setter
    def grad(self, grad: Slot) -> None:
        self._grad = None if grad is None else self.fitted(grad)

    def fitted(self, grad: Array) -> Array:
        if grad.dtype != self.value.dtype:
            raise DtypeMismatch(f"a {grad.dtype} gradient does not fit a {self.value.dtype} parameter")
        if grad.shape != self.value.shape:
            raise ShapeMismatch(
                f"a gradient of shape {list(grad.shape)} does not fit shape {list(self.value.shape)}"
            )
        return np.array(grad)


def gradients(parameters: Mapping[str, Parameter]) -> dict[str, Array]:
    return {name: p.grad for name, p in parameters.items() if p.grad is not None}


def _times(grad: Array, factor: float) -> Array:
    return np.asarray(widened(grad) * factor, grad.dtype)


def clip_grad_norm(parameters: Mapping[str, Parameter], max_norm: float) -> float:
    if max_norm != math.inf:
        max_norm = number("max_norm", max_norm)
    grads = gradients(parameters)
    total: Any = 0.0
    for grad in map(widened, grads.values()):
        total = total + Arithmetic("fast").sum(np.asarray(grad * grad))
    norm = math.sqrt(total)
    factor = max_norm / (norm + CLIP_EPS) if max_norm < math.inf else 1.0
    for name, grad in grads.items():
        parameters[name].grad = _times(grad, 1.0 if factor > 1 else factor)
    return norm


class Scaler:
    def __init__(self, scale: float, growth: float, backoff: float, interval: int, min_scale: float) -> None:
        settings = checked(
            scale=scale, growth=growth, backoff=backoff, interval=interval, min_scale=min_scale
        )
        self.loss_scale, self.growth, self.backoff, self.interval, self.min_scale = settings
        self.clean_steps = 0
        self.overflowed = False

    def unscaled(self, grad: Array) -> Array:
        return _times(grad, 1 / self.loss_scale if self.loss_scale else math.inf)

    def step(self, optimizer: Any) -> None:
        scaled = gradients(optimizer.parameters)
        unscaled = {name: self.unscaled(grad) for name, grad in scaled.items()}
        self.overflowed = not all(np.isfinite(grad).all() for grad in unscaled.values())
        if not self.overflowed:
            optimizer.apply_gradients(unscaled)
            for name, grad in unscaled.items():
                optimizer.parameters[name].grad = grad

    def update(self) -> None:
        if self.overflowed:
            self.loss_scale = max(self.loss_scale * self.backoff, self.min_scale)
            self.clean_steps = 0
        elif self.clean_steps + 1 >= self.interval:
            if math.isfinite(grown := self.loss_scale * self.growth):
                self.loss_scale = grown
            self.clean_steps = 0
        else:
            self.clean_steps += 1
        self.overflowed = False

    def snapshot(self) -> ScalerState:
        return ScalerState(self.loss_scale, self.clean_steps)

    def restore(self, state: State) -> None:
        if not isinstance(state, ScalerState):
            raise wrong_kind(state, "GradScaler")
        self.loss_scale, self.clean_steps = state.scale, state.clean_steps
