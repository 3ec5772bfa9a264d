"""`run --judge`: whether a backend passes one law on a saved case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hypothesis.strategies import nothing

from tapelaws.backends import load
from tapelaws.certify.catalogue import LAWS, Judge
from tapelaws.certify.failures import complaint
from tapelaws.certify.running import as_law
from tapelaws.certify.subject import Subject
from tapelaws.certify.waivers import TRIES_AT_REPEATING
from tapelaws.checking.failures import describe, shown_case
from tapelaws.checking.runner import failure_of
from tapelaws.laws import Law, select
from tapelaws.model.backend import Backend, Case, CompleteBackend
from tapelaws.model.refusals import InvalidArgument, InvalidCase, Unsupported, no_such


class Judgement(NamedTuple):
    failed: bool
    text: str


def judge_named(name: str, backend: Backend) -> Callable[[Case], Judgement]:
    """The name is that of a law of `check`, or of a law of `certify` and its level."""
    of_check = {law.id: law for law in select()}
    of_certify = {f"{law.id}.{level}": judge for law in LAWS for level, judge in law.judges.items()}
    if name in of_certify:
        return partial(_certified, name, of_certify[name], backend)
    if name not in of_check:
        raise InvalidArgument(no_such("law", name, [*of_check, *of_certify]))
    if not isinstance(backend, CompleteBackend):
        raise InvalidArgument(f"{name} is a law of check, which is for our own backends")
    return partial(_checked, of_check[name], backend)


def _require_judgeable(law: Law, backend: Backend, case: Case) -> None:
    """Or a case that was never judged would pass, and one that the law trips over would fail."""
    if failure := failure_of(law, load("reference"), case):
        raise InvalidCase(f"it is no case of {law.id}: even the reference fails it: {failure.error}")
    try:
        backend.run(case)
    except Unsupported:
        raise
    except Exception:  # The law will meet this again, and report it.
        return


def _checked(law: Law, backend: Backend, case: Case) -> Judgement:
    _require_judgeable(law, backend, case)
    if failure := failure_of(law, backend, case):
        return Judgement(True, describe(law, backend.hello().name, failure, failure))
    return Judgement(False, f"{law.id} holds on this case")


def _certified(name: str, judge: Judge, backend: Backend, case: Case) -> Judgement:
    subject, verdicts = Subject(backend), []
    _require_judgeable(as_law(name, judge, subject), backend, case)
    law = Law(name, "", nothing(), lambda *_: verdicts.append(judge(subject, case)), examples=1)
    for _ in range(TRIES_AT_REPEATING if name.endswith(".repeatable") else 1):
        if failure := failure_of(law, backend, case):
            setting, statements = shown_case(failure, failure, with_profile=name.endswith(".bitwise"))
            heading = f"{name} failed on {backend.hello().name} ({setting})"
            return Judgement(True, "\n  ".join([heading, *statements, *complaint(case, failure.error)]))
    return Judgement(False, f"{name} {'holds' if verdicts[0].conclusive else 'is inconclusive'} on this case")
