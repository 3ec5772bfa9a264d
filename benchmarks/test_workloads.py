"""The workloads of `tapelaws bench`, beside eager PyTorch."""

import pytest

from tapelaws.bench import catalogue
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.lineup import DEVICES
from tapelaws.bench.workloads import agree

RUNS = [
    (name, profile)
    for name, workload in catalogue.workloads("normal").items()
    # The published models need `transformers`, and PyTorch has no Lion.
    if name in catalogue.workloads("small") and name != "optimizer.lion"
    for profile in ["fast", *["strict"] * workload.also_strict]
]


@pytest.fixture
def pytorch(device):
    pytest.importorskip("torch").set_num_threads(1)
    return Entrant("torch", on_gpu=device == "cuda").open()


@pytest.mark.parametrize(("name", "profile"), RUNS)
def test_workload(measure, pytorch, device, timing, name, profile):
    size = "small" if device == "cpu" and not timing else DEVICES[device].size
    workload = catalogue.workloads(size)[name]
    ours, theirs = Entrant(device, profile).open().trial(workload), pytorch.trial(workload)
    assert agree(ours.first_calls(workload)[0], theirs.first_calls(workload)[0])
    measure(f"{name}, {profile} ({workload.about})", ours, theirs)
