"""Each workload is timed for us and for PyTorch in one run, on one thread, and reported as a ratio."""

import os
from statistics import median
from timeit import timeit

import pytest

os.environ["TAPELAWS_THREADS"] = "1"
RATIOS = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch


@pytest.fixture
def device(request):
    return request.config.getoption("--device") or "cpu"


@pytest.fixture
def measure(request, benchmark, torch, device):
    """Benchmarks our way to do a workload, with a round of PyTorch's before each of ours.

    Taking turns puts a slow moment of the machine into both times.
    """

    def run(workload, ours, theirs, rounds=40, peer="PyTorch"):
        their_times = []

        def finish(work):
            work()
            if device == "cuda":
                torch.cuda.synchronize()

        def their_turn():
            their_times.append(timeit(lambda: finish(theirs), number=1))

        benchmark.pedantic(
            lambda: finish(ours), setup=their_turn, rounds=rounds, warmup_rounds=1 + rounds // 10
        )
        if benchmark.stats:
            our_time, their_time = benchmark.stats.stats.median, median(their_times[-rounds:])
            benchmark.extra_info.update(peer_median=their_time, ratio=our_time / their_time)
            times = f"{our_time * 1e3:.3f} ms against {their_time * 1e3:.3f} ms"
            line = f"{workload}: {our_time / their_time:.3f} of {peer}'s time ({times})"
            request.config.stash.setdefault(RATIOS, []).append(line)

    return run


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(RATIOS, []):
        terminalreporter.line(line)
