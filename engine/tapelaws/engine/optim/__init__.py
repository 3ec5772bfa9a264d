"""Optimizers, routing, schedules and loss scaling. docs/optimizers.md gives every rounding."""

from tapelaws.engine.optim import schedules
from tapelaws.engine.optim.base import Optimizer
from tapelaws.engine.optim.classes import (
    SGD,
    Adadelta,
    Adafactor,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lion,
    Muon,
    NAdam,
    RAdam,
    RMSprop,
)
from tapelaws.engine.optim.gradients import GradScaler, clip_grad_norm
from tapelaws.engine.optim.multi import MultiOptimizer

__all__ = [
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "GradScaler",
    "Lion",
    "MultiOptimizer",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "clip_grad_norm",
    "schedules",
]
