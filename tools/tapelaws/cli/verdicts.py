"""`run --judge`: whether a backend passes one law on a saved case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tapelaws.certify.catalogue import chosen
from tapelaws.checking.failures import describe
from tapelaws.checking.findings import Cause, Finding
from tapelaws.checking.graded import HOLDS, GradedLaw, graded, judged_name
from tapelaws.checking.judging import TRIES_AT_A_SAVED_CASE, Declined, Failure, judged_afresh, why_unjudgeable
from tapelaws.checking.subject import Subject
from tapelaws.laws import select
from tapelaws.model.backend import Backend, Case
from tapelaws.model.refusals import InvalidArgument, InvalidCase, Unsupported, no_such


class Judgement(NamedTuple):
    holds: bool
    text: str


def judge_named(name: str, backend: Backend, is_ours: bool) -> Callable[[Case], Judgement]:
    """The name is that of a law of `check`, or of a law of `certify` and its level."""
    laws = (*map(graded, select()), *chosen())
    known = {judged_name(law.id, level): (law, level) for law in laws for level in law.judges}
    if name not in known:
        raise InvalidArgument(no_such("law", name, known))
    law, level = known[name]
    if level == HOLDS and not is_ours:
        raise InvalidArgument(f"{name} is a law of check, which is for our own backends")
    return partial(_judgement, law, level, Subject(backend))


def _judgement(law: GradedLaw, level: str, subject: Subject, case: Case) -> Judgement:
    if objection := why_unjudgeable(law, level, case, subject.hello()):
        raise InvalidCase(objection)
    outcome = judged_afresh(law, level, subject, case, TRIES_AT_A_SAVED_CASE if level == "repeatable" else 1)
    if isinstance(outcome, Declined):
        raise Unsupported(outcome.reason)
    if isinstance(outcome, Failure):
        finding = Finding(law.id, law.id, Cause(level, outcome.manner, frozenset()), outcome, outcome)
        return Judgement(False, describe(finding, subject.hello().name))
    verdict = "holds" if outcome.conclusive else "is inconclusive"
    return Judgement(outcome.conclusive, f"{judged_name(law.id, level)} {verdict} on this case")
