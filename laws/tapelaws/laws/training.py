"""The laws together, on a real workload: a transformer trained from token shards."""

from dataclasses import replace

from tapelaws.laws.expect import expect
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.training_cases import TrainingCase, TrainingResult
from tapelaws.strategies import training


def expect_same_run(got: TrainingResult, expected: TrainingResult) -> None:
    for step, (loss, right) in enumerate(zip(got.losses, expected.losses, strict=True)):
        expect(loss.hex() == right.hex(), f"the loss of step {step + 1} is {loss!r}, not {right!r}")
    expect(got.digest == expected.digest, f"the digest is {got.digest}, not {expected.digest}")


@law("training.resume", given=training.reloaded_runs(), examples=8)
def resuming_changes_nothing(backend: Backend, case: TrainingCase) -> None:
    """Fresh objects that are given the weights, the optimizer's files and the reader's position end with the
    digest of the unbroken run."""
    expect_same_run(backend.run(case), backend.run(replace(case, reload_after=None)))
