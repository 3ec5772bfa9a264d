"""Each workload is timed for us and for a peer in one run, on one thread, and reported as a ratio."""

import os
from statistics import median

import pytest

from tapelaws.bench import memory
from tapelaws.bench.table import in_time_units

os.environ["TAPELAWS_THREADS"] = "1"
SUMMARY = pytest.StashKey[list]()


@pytest.fixture
def device(request):
    return request.config.getoption("--device") or "cpu"


@pytest.fixture
def timing(request):
    """Without it, as in CI, small sizes show that the benchmarks still work."""
    return not request.config.getoption("--benchmark-disable")


@pytest.fixture
def say(request):
    return request.config.stash.setdefault(SUMMARY, []).append


@pytest.fixture
def measure(benchmark, say):
    """Benchmarks our `Trial`, with a call of the peer's before each of ours.

    Taking turns puts a slow moment of the machine into both times.
    """
    memory.keep_freed_memory()

    def run(workload, ours, theirs, rounds=20, peer="PyTorch"):
        their_times = []

        def their_turn():
            their_times.append(theirs.seconds())
            ours.before()

        def our_turn():
            ours.call()

        benchmark.pedantic(our_turn, setup=their_turn, rounds=rounds, warmup_rounds=3)
        if benchmark.stats:
            our_time, their_time = benchmark.stats.stats.median, median(their_times[-rounds:])
            benchmark.extra_info.update(peer_median=their_time, ratio=our_time / their_time)
            times = f"{in_time_units(our_time)} against {in_time_units(their_time)}"
            say(f"{workload}: {our_time / their_time:.3f} of {peer}'s time ({times})")

    return run


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(SUMMARY, []):
        terminalreporter.line(line)
