"""Searches that can be stopped and resumed. A searcher improves a program against a trainset under a
metric."""

from tapelaws.search.protocol import (
    Continue,
    Halt,
    NotCheckpointable,
    TrialResult,
    VersionMismatch,
    checkpointable,
    compile,
)
from tapelaws.search.runner import Outcome, ResumeMismatch, TooManyErrors, run

__all__ = [
    "Continue",
    "Halt",
    "NotCheckpointable",
    "Outcome",
    "ResumeMismatch",
    "TooManyErrors",
    "TrialResult",
    "VersionMismatch",
    "checkpointable",
    "compile",
    "run",
]
