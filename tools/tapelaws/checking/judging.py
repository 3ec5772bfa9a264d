"""Puts one case before one judge, and tells the backend's faults from our own."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tapelaws.backends.process import Died, Hung
from tapelaws.backends.support import LibraryTooOld
from tapelaws.checking.graded import GradedLaw, Verdict
from tapelaws.checking.kinds import sites_of, size_of
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.checking.traits import Sites
from tapelaws.laws.expect import Mismatch, Violation, Violations
from tapelaws.model.backend import Case, Hello
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import (
    BackendFault,
    InternalError,
    OutOfMemory,
    Unavailable,
    Unsupported,
    internal_error,
)
from tapelaws.model.shard_cases import ShardCase

SLIGHT = 2.0**-6
"""An element that is outside its bound, but within this share of its true value, is inexact and not wrong."""
HANGS, DIES = "it hangs", "its process ends: "
MAX_MANNER_CHARACTERS = 200
# A backend that does not repeat itself may do so by chance.
TRIES_AT_A_SAVED_CASE = 20
# What differs from one case to the next, in two messages of one fault.
_PARTICULARS = re.compile(
    r"""[\[(][-\d.,\s\[\]]*[\])]  # A shape, or a list of numbers.
    |'(\w|[-\d,\s]*)'             # The same in quotes, or the letter of an operand.
    |0x[\da-f]+|\b(nan|inf)\b|-?\d+(\.\d+)?(e[-+]?\d+)?(,\s?\d+)*""",
    re.VERBOSE,
)
_AFTERTHOUGHTS = re.compile(r"; its standard error:.*|(?<=recursion depth exceeded).*|\n.*", re.DOTALL)
_ORIGIN = re.compile(r" \((\S+), line \d+, in (\S+)\)$")


class Declined(NamedTuple):
    reason: str
    is_our_adapters: bool
    """The call that our adapter makes is newer than the library."""


@dataclass(frozen=True, eq=False)
class Failure:
    case: Case
    error: Exception
    further: tuple[Exception, ...] = ()
    """What else is wrong with the same answer."""

    def ways(self) -> list["Failure"]:
        """One failure for each manner in which the case fails."""
        every = [self, *(Failure(self.case, error) for error in self.further)]
        return [one for k, one in enumerate(every) if all(one.manner != other.manner for other in every[:k])]

    def size(self) -> tuple[int, int]:
        return size_of(self.case)

    @cached_property
    def sites(self) -> Sites:
        return sites_of(self.case)

    @cached_property
    def manner(self) -> str:
        """How it fails, in words that are the same for every case of one fault."""
        error = self.error
        if isinstance(error, Hung):
            return HANGS
        if isinstance(error, Mismatch):
            return f"{_in_general(error.place.what)} {_how_far_off(error)}"
        return (DIES if isinstance(error, Died) else "") + _in_general(complaint_of(error))

    @property
    def origin(self) -> tuple[str, ...]:
        """The file and function that raised. They are not in the manner, so a waiver outlives a renaming."""
        found = None if "recursion depth" in self.manner else _ORIGIN.search(str(self.error))
        return found.groups() if found else ()


def complaint_of(error: Exception) -> str:
    is_an_answer = not isinstance(error, Violation | BackendFault)
    return f"it refused this valid case: {error}" if is_an_answer else str(error)


def _in_general(message: str) -> str:
    return _PARTICULARS.sub("#", _AFTERTHOUGHTS.sub("", _ORIGIN.sub("", message)))[:MAX_MANNER_CHARACTERS]


def _how_far_off(error: Mismatch) -> str:
    if error.bound is None or error.element is None:
        return f"differs from {error.beside}" if error.beside else "differs"
    expected, got = (float(x.flat[error.element]) for x in (error.expected, error.got))
    if not np.isfinite(got):
        return "is not finite"
    return "is inexact" if abs(got - expected) <= SLIGHT * abs(expected) else "is wrong"


def covers(manner: str, other: str) -> bool:
    """What is known to be wrong may also be just inexact, but not the other way round."""
    return manner in (other, re.sub("is inexact$", "is wrong", other))


def judged(law: GradedLaw, level: str, subject: Subject, case: Case) -> Verdict | Failure | Declined:
    subject.raised.clear()
    try:
        with np.errstate(all="ignore"):
            outcome: Verdict | Exception = law.judges[level](subject, case)
    except (Unavailable, OutOfMemory, MemoryError):
        raise  # The machine is to blame.
    except Exception as error:
        if not (isinstance(error, Violation) or error in subject.raised):
            raise internal_error(error) from error
        outcome = error
    # A law that expects an error must not take a crash for one.
    outcome = next((fault for fault in subject.raised if isinstance(fault, BackendFault)), outcome)
    if isinstance(outcome, Unsupported):
        return Declined(str(outcome), isinstance(outcome, LibraryTooOld))
    if isinstance(outcome, Violations):
        return Failure(case, outcome.args[0], outcome.args[1:])
    return Failure(case, outcome) if isinstance(outcome, Exception) else outcome


def judged_afresh(
    law: GradedLaw, level: str, subject: Subject, case: Case, tries: int = 1
) -> Verdict | Failure | Declined:
    """Some faults show only now and then, so the case may be run several times."""
    for _ in range(tries):
        subject.forget()
        if not isinstance(outcome := judged(law, level, subject, case), Verdict):
            break
    return outcome


_ANY_BACKEND = Hello(
    "", pinned={name: {"any_rank": True} for name, one in OPTIMIZERS.items() if one.needs_matrices}
)


def why_unjudgeable(law: GradedLaw, level: str, case: Case, hello: Hello = _ANY_BACKEND) -> str | None:
    """A case that the law trips over, or that even the reference fails, would pass for a backend's fault."""
    if law.kind and not isinstance(case, law.kind):
        return f"it is no case of {law.id}"
    if law.kind and isinstance(case, ShardCase) and isinstance(case.source, str):
        return f"it is no case of {law.id}, which needs the tokens themselves and not their path"
    try:
        meant = hello.as_meant(case) if law.kind and isinstance(case, OptimizerCase) else case
        outcome = judged(law, level, Subject(REFERENCE), meant)
    except InternalError as error:
        return f"it is no case of {law.id}: the law cannot judge it: {error.__cause__}"
    if isinstance(outcome, Verdict):
        return None
    reason = outcome.reason if isinstance(outcome, Declined) else outcome.error
    return f"it is no case of {law.id}: even the reference fails it: {reason}"
