"""Reading token shards: which windows there are, in which batches, and across epochs and resumes."""

from dataclasses import replace

from tapelaws.laws.expect import expect
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidShard
from tapelaws.model.shard_cases import Rows, ShardCase, ShardResult
from tapelaws.strategies import shards


def windows(case: ShardCase) -> Rows:
    """Each shard in name order, cut from its start into as many whole windows as it has."""
    size, in_order = case.seq_length + 1, [shard for _, shard in sorted(shards.tokens_of(case).items())]
    return [list(shard[i * size : (i + 1) * size]) for shard in in_order for i in range(len(shard) // size)]


def stream(case: ShardCase) -> Rows:
    """The windows that the case reads."""
    once, wanted = windows(case), case.batches * case.batch_size
    return [once[i % len(once)] for i in range(wanted)] if case.wrap else once[:wanted]


def batched(case: ShardCase) -> ShardResult:
    rows = stream(case)
    epochs = (len(rows) - 1) // len(windows(case))
    batches = [rows[start : start + case.batch_size] for start in range(0, len(rows), case.batch_size)]
    inputs = [[row[:-1] for row in batch] for batch in batches]
    targets = [[row[1:] for row in batch] for batch in batches]
    return ShardResult(inputs, targets, epochs)


def expect_result(got: ShardResult, expected: ShardResult) -> None:
    for side, ours, right in (
        ("inputs", got.inputs, expected.inputs),
        ("targets", got.targets, expected.targets),
    ):
        for number, (batch, right_batch) in enumerate(zip(ours, right, strict=False)):
            expect(batch == right_batch, f"the {side} of batch {number} are {batch}, not {right_batch}")
        expect(len(ours) == len(right), f"there are {len(ours)} batches, not {len(right)}")
    expect(got.epochs == expected.epochs, f"{got.epochs} epochs are counted, not {expected.epochs}")


def is_refused(backend: Backend, case: ShardCase) -> bool:
    try:
        backend.run(case)
    except InvalidShard:
        return True
    return False


@law("shards.windows", given=shards.readings(wrap=False))
def batches_are_the_windows(backend: Backend, case: ShardCase) -> None:
    """In every layout, batches hold the windows of seq_length + 1 tokens in order. No window spans
    shards, the targets are the inputs shifted by one, and the last batch may be short."""
    expect_result(backend.run(case), batched(case))


@law("shards.wrap", given=shards.readings(wrap=True))
def wrapping_repeats_the_windows(backend: Backend, case: ShardCase) -> None:
    """With wrap-around the windows repeat, even inside a batch. An epoch counts only once a read has gone
    past its end."""
    expect_result(backend.run(case), batched(case))


@law("shards.resume", given=shards.reloaded_readings())
def resuming_changes_nothing(backend: Backend, case: ShardCase) -> None:
    """A new reader that is given a saved position goes on as the old one would, in later epochs too."""
    expect_result(backend.run(case), backend.run(replace(case, reload_after=None)))


@law("shards.seek", given=shards.far_readings(), examples=20)
def positions_have_64_bits(backend: Backend, case: ShardCase) -> None:
    """A reader that starts past 2 GiB or 4 GiB of a shard gives the windows that lie there."""
    expect_result(backend.run(case), batched(case))


@law("shards.no_window", given=shards.readings(has_window=False), examples=25)
def no_window_is_refused(backend: Backend, case: ShardCase) -> None:
    """If no shard is as long as one window, that is `InvalidShard`, and not an empty or endless read."""
    expect(is_refused(backend, case), "shards without a window were not refused")


@law("shards.vocabulary", given=shards.with_a_vocabulary(), examples=60)
def ids_lie_in_the_vocabulary(backend: Backend, case: ShardCase) -> None:
    """A read is `InvalidShard` exactly when a window in it holds an id of `vocab_size` or more."""
    largest = max(token for row in stream(case) for token in row)
    refused = is_refused(backend, case)
    expect(
        refused == (largest >= (case.vocab_size or 0)),
        f"the largest id is {largest}, and refused is {refused}",
    )
