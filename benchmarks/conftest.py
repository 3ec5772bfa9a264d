"""Each workload is timed for us and for PyTorch in one run, on one thread, and reported as a ratio."""

import os

import pytest

os.environ["TAPELAWS_THREADS"] = "1"
MEDIANS = pytest.StashKey[dict]()


@pytest.fixture(scope="session")
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch


@pytest.fixture
def device(request):
    return request.config.getoption("--device") or "cpu"


@pytest.fixture(params=["tapelaws", "torch"])
def measure(request, benchmark, torch, device):
    """Times one of the two ways to do a workload."""

    def run(workload, ours, theirs, rounds=40):
        work = ours if request.param == "tapelaws" else theirs

        def finished():
            work()
            if device == "cuda":
                torch.cuda.synchronize()

        benchmark.group = workload
        benchmark.pedantic(finished, rounds=rounds, warmup_rounds=1 + rounds // 10)
        if benchmark.stats:
            medians = request.config.stash.setdefault(MEDIANS, {}).setdefault(workload, {})
            medians[request.param] = benchmark.stats.stats.median

    return run


def pytest_terminal_summary(terminalreporter, config):
    for workload, medians in config.stash.get(MEDIANS, {}).items():
        if len(medians) == 2:
            ours, theirs = medians["tapelaws"], medians["torch"]
            times = f"{ours * 1e3:.2f} ms against {theirs * 1e3:.2f} ms"
            terminalreporter.line(f"{workload}: {ours / theirs:.3f} of PyTorch's time ({times})")
