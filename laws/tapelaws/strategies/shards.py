"""Small sets of shards, and ways to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.strategies.draws import Draws
from tapelaws.strategies.recipes import drawn_with

# In name order "10" comes before "9", and "Z" before "a".
NAMES = ("a", "9", "10", "Z", "b1")
EDGE_IDS = (0, 255, 256, 32767, 32768, 65535, 65536, 70000, 2**31 - 1, 2**31, 2**32 - 1)


def tokens_of(case: ShardCase) -> Mapping[str, Sequence[int]]:
    """By shard. A law's case holds its tokens, and never a path to them."""
    assert not isinstance(case.source, str)
    return case.source


def _case(
    draws: Draws, has_window: bool = True, wrap: bool | None = None, layouts: Sequence[str] = LAYOUTS
) -> ShardCase:
    layout, seq_length = draws.pick(layouts), draws.between(1, 4)
    edges = [token for token in EDGE_IDS if token < {"u16": 2**16, "megatron": 2**31}.get(layout, 2**32)]
    lengths = [
        draws.between(0, 3 * seq_length + 4 if has_window else seq_length) for _ in range(draws.between(1, 4))
    ]
    if has_window:
        lengths[draws.between(0, len(lengths) - 1)] += seq_length + 1
    tokens = {
        name: [draws.pick(edges) if draws.one_in(12) else 100 * k + i + 1 for i in range(length)]
        for k, (name, length) in enumerate(zip(NAMES, lengths, strict=False))
    }
    wrap = draws.one_in(2) if wrap is None else wrap
    return ShardCase(tokens, layout, draws.between(1, 4), seq_length, wrap, draws.between(1, 12))


readings = drawn_with(Draws)(_case)


@drawn_with(Draws)
def reloaded_readings(draws: Draws, layouts: Sequence[str] = LAYOUTS) -> ShardCase:
    case = _case(draws, layouts=layouts)
    return replace(case, reload_after=draws.between(0, case.batches))


@drawn_with(Draws)
def reloaded_before_a_wrap(draws: Draws, layouts: Sequence[str] = LAYOUTS) -> ShardCase:
    """Reloaded after one window, and read on into the next epoch."""
    case = _case(draws, wrap=True, layouts=layouts)
    most_windows = sum(map(len, tokens_of(case).values())) // case.seq_length
    return replace(case, batch_size=1, batches=most_windows + 2, reload_after=1)


@drawn_with(Draws)
def with_a_vocabulary(draws: Draws) -> ShardCase:
    """Its size is at or just above an id that occurs."""
    case = _case(draws)
    ids = sorted({token for tokens in tokens_of(case).values() for token in tokens}, reverse=True)
    return replace(case, vocab_size=max(1, draws.pick(ids[:3]) + draws.between(0, 1)))


@drawn_with(Draws)
def far_readings(draws: Draws, layouts: Sequence[str] = LAYOUTS) -> ShardCase:
    """The tokens lie just past 2 GiB or 4 GiB of zeros. Two layouts cannot count 2^31 tokens."""
    case = _case(draws, wrap=False, layouts=layouts)
    farthest = () if case.layout in ("llmc", "megatron") else (2**31, 2**32)
    longest = max(tokens_of(case).values(), key=len)
    return replace(case, source={"a": longest}, seek=draws.pick((2**30, *farthest)) + draws.between(0, 2))


def without_empty_shards(case: ShardCase) -> ShardCase:
    """A file of no bytes cannot be mapped, and other readers need not take one."""
    return replace(case, source={name: tokens for name, tokens in tokens_of(case).items() if tokens})
