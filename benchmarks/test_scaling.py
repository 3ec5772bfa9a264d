"""Beyond the caches, ten times the nodes or elements should cost at most twelve times the time and memory."""

from contextlib import ExitStack, closing

import pytest

from tapelaws.bench import catalogue
from tapelaws.bench.contender import Contender
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.measuring import Attempt, take_turns
from tapelaws.bench.table import with_spread

MOST_GROWTH = 12
# How to make the workload, a count that is beyond the caches, and one that is quick.
FAMILIES = {
    "nodes": (lambda count: catalogue.chain("nodes", count, (4,)), 200_000, 20_000),
    "elements": (lambda count: catalogue.element_sweep("elements", (count,)), 5_000_000, 500_000),
}


@pytest.fixture
def start(device):
    """Starts a workload in a fresh process."""
    if device != "cpu":
        pytest.skip("only the host's memory is measured")
    with ExitStack() as stack:
        yield lambda implementation, work: Attempt(
            stack.enter_context(closing(Contender(Entrant(implementation), 1))), work, stack
        )


@pytest.mark.parametrize("unit", FAMILIES)
def test_growth(start, timing, say, unit):
    workload_of, large, quick = FAMILIES[unit]
    count = large if timing else quick
    attempts = [start("cpu", workload_of(times * count)) for times in (1, 10)]
    take_turns(attempts, rounds=9 if timing else 1)
    few, many = (attempt.outcome for attempt in attempts)
    assert (few.why, many.why) == ("", "")

    if timing:
        time = many.over(few)
        verdict = "within" if time.median <= MOST_GROWTH else "OVER"
        say(
            f"{count:,} {unit} to ten times that: {with_spread(time)} times the time, {verdict} {MOST_GROWTH}"
        )
    if few.peak_bytes is None:
        pytest.skip("this system does not tell the peak memory")
    memory = many.peak_bytes / few.peak_bytes
    say(f"{count:,} {unit} to ten times that: {memory:.2f} times the memory")
    assert memory <= MOST_GROWTH


def test_memory_of_a_node(start, timing, say):
    pytest.importorskip("torch")
    nodes = 1_000_000 if timing else 20_000
    ours, theirs = (
        start(implementation, catalogue.chain("nodes", nodes, (4,))).ask("peak_bytes")
        for implementation in ("cpu", "torch")
    )
    if ours is None:
        pytest.skip("this system does not tell the peak memory")
    sizes = f"{ours / nodes:.0f} bytes a node against {theirs / nodes:.0f}"
    say(f"{nodes:,} nodes: {ours / theirs:.2f} of PyTorch's memory ({sizes})")
    assert ours < theirs
