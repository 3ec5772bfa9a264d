"""The levels, for one reading of shards. Ids do not round, so `bitwise` is `correct`."""

from tapelaws.checking.graded import Verdict
from tapelaws.checking.subject import Subject
from tapelaws.laws.shards import batched, expect_result
from tapelaws.model.shard_cases import ShardCase


def correct(subject: Subject, case: ShardCase) -> Verdict:
    expect_result(subject.answer(case), batched(case))
    return Verdict()


def repeatable(subject: Subject, case: ShardCase) -> Verdict:
    first = subject.answer(case)
    expect_result(subject.run(case), first)
    return Verdict()


bitwise = correct
