"""What is done to gradients between a sweep and a step: clipping, and loss scaling."""

import math
from collections.abc import Callable
from typing import Any

from tapelaws.engine._native import Gradients, Tensor
from tapelaws.engine.optim.base import Optimizer
from tapelaws.engine.optim.naming import Parameters, named
from tapelaws.engine.optim.stateful import Stateful
from tapelaws.model.fitting import wrong_kind
from tapelaws.model.ranges import number
from tapelaws.model.refusals import InvalidArgument, InvalidState
from tapelaws.model.schedule_settings import checked
from tapelaws.model.states import ScalerState, State

CLIP_EPS = 1e-6
"""Added to the norm before it divides, as in PyTorch."""
# More than a scaler's state file holds: its settings, and an overflow that `update` has yet to see.
_PICKLED = ("scale", "growth", "backoff", "interval", "min_scale", "clean_steps", "overflowed")


def clip_grad_norm(params: Parameters, max_norm: float) -> float:
    """Scale the gradients down so that their joint norm is about `max_norm` at most. Returns the norm
    before."""
    gradients = Gradients(list(named(params).values()))
    limit = math.inf if max_norm == math.inf else number("max_norm", max_norm)
    norm = math.sqrt(gradients.sum_of_squares())
    factor = limit / (norm + CLIP_EPS)
    if limit < math.inf and not factor >= 1:  # A NaN norm spreads to every gradient.
        gradients.scaled(factor).assign()
    return norm


class GradScaler(Stateful):
    """Scales a loss up so that small gradients survive, and skips the steps in which one overflows."""

    def __init__(
        self,
        scale: float = 65536,
        growth: float = 2,
        backoff: float = 0.5,
        interval: int = 2000,
        min_scale: float = 1,
    ) -> None:
        settings = checked(
            scale=scale, growth=growth, backoff=backoff, interval=interval, min_scale=min_scale
        )
        self._scale, self._growth, self._backoff, self._interval, self._min_scale = settings
        self._clean_steps = 0
        self._overflowed = False

    @property
    def loss_scale(self) -> float:
        return float(self._scale)

    def scale(self, loss: Tensor) -> Tensor:
        return loss * self.loss_scale

    def step(self, optimizer: Optimizer, step: Callable[[], object] | None = None) -> bool:
        """Unscale the gradients and call `step`, which is `optimizer.step` unless given, and return True.

        If an unscaled gradient is not finite, change nothing and return False.
        """
        if not isinstance(optimizer, Optimizer):
            raise InvalidArgument(f"expected an optimizer, not {type(optimizer).__name__}")
        scaled = Gradients(list(optimizer.parameters.values()))
        unscaled = scaled.scaled(1 / self._scale if self._scale else math.inf)
        if not unscaled.all_finite():
            self._overflowed = True
            return False
        unscaled.assign()
        try:
            (step or optimizer.step)()
        except BaseException:
            scaled.assign()
            raise
        return True

    def update(self) -> None:
        """Call this once after each round of steps: it backs off after an overflow, and grows after a
        calm."""
        self._clean_steps = 0 if self._overflowed else self._clean_steps + 1
        if self._overflowed:
            self._scale = max(self._scale * self._backoff, self._min_scale)
        elif self._clean_steps >= self._interval:
            grown, self._clean_steps = self._scale * self._growth, 0
            self._scale = grown if grown < math.inf else self._scale
        self._overflowed = False

    def _state(self, copy: bool) -> ScalerState:
        if self._overflowed:
            raise InvalidArgument(
                "the scaler has met an overflow that its state cannot hold; call update() first"
            )
        return ScalerState(self._scale, self._clean_steps)

    def _restore(self, state: State) -> None:
        if not isinstance(state, ScalerState):
            raise wrong_kind(state, "GradScaler")
        if not 0 <= state.scale < math.inf:
            raise InvalidState(f"the stored scale is {state.scale}, which no run can reach")
        self._scale, self._clean_steps, self._overflowed = state.scale, state.clean_steps, False

    def _packed(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {key: attributes.pop(f"_{key}") for key in _PICKLED}

    def _unpack(self, packed: dict[str, Any]) -> None:
        vars(self).update({f"_{key}": packed[key] for key in _PICKLED})

    def __setstate__(self, packed: dict[str, Any]) -> None:
        if "format" in packed:
            super().__setstate__(packed)
        else:  # Before pickles had a version, a scaler's was its attributes.
            vars(self).update(packed)

    def _first_kind(self) -> str:
        return "scaler"

    def __repr__(self) -> str:
        return f"<GradScaler at a scale of {self._scale!r}>"
