"""Every implementation does the same work. benchmarks/test_workloads.py shows that for eager PyTorch."""

from dataclasses import replace

import numpy as np
import pytest

from tapelaws.backends.opening import Address
from tapelaws.bench import catalogue
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.implementations.base import sweep_trial
from tapelaws.bench.workloads import Formula, TorchModule, Update, agree

TINY = {name: work for name, work in catalogue.workloads("tiny").items() if not isinstance(work, TorchModule)}
"""Only PyTorch can check the others."""
FORWARD = [name for name, work in TINY.items() if isinstance(work, Formula) and work.timed == "forward"]


def results(entrant, workload):
    return entrant.open().trial(workload).first_calls(workload)[0]


@pytest.mark.parametrize("name", TINY)
def test_the_reference_can_check_every_workload(name, device):
    assert agree(results(Entrant(device), TINY[name]), results(Entrant("reference"), TINY[name]))


@pytest.mark.parametrize("name", FORWARD)
def test_numpy_agrees(name):
    assert agree(results(Entrant("cpu"), TINY[name]), results(Entrant("numpy"), TINY[name]))


@pytest.mark.parametrize("name", [name for name in TINY if name not in ("optimizer.nadam", "step.gpt-wide")])
def test_jax_agrees(name):
    pytest.importorskip("optax")
    assert agree(results(Entrant("cpu"), TINY[name]), results(Entrant("jax"), TINY[name]))


@pytest.mark.parametrize(
    "name", [name for name, work in TINY.items() if not isinstance(work, Update) and name != "chain.backward"]
)
def test_a_framework_takes_the_cases(name):
    pytest.importorskip("torch")
    ours, theirs = (
        results(Entrant(implementation, address=Address(implementation)), TINY[name])
        for implementation in ("cpu", "torch")
    )
    assert agree(ours, theirs)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("optimizer.sgd", {"options": {}}),
        ("optimizer.adamw", {"rule": "adam", "options": {}}),
        ("step.gpt", {"settings": replace(TINY["step.gpt"].settings, lr=1.05e-4)}),
    ],
)
def test_the_check_notices_other_work(name, change):
    assert not agree(
        results(Entrant("cpu"), TINY[name]), results(Entrant("cpu"), replace(TINY[name], **change))
    )


@pytest.mark.parametrize("other", [[1, np.nan], [1, np.inf], [1, 2.001], [[1, 2]]])
def test_what_does_not_agree(other):
    right, wrong = [(np.array([1.0, 2.0]), 1e-4)], [(np.array(other), 1e-4)]
    assert agree(right, right)
    assert not agree(right, wrong)
    assert not agree(wrong, right)


@pytest.mark.parametrize(
    ("name", "timed"), [("chain.backward", ["sweep"]), ("chain.small", ["record", "sweep"])]
)
def test_recording_is_timed_unless_it_is_backward_alone(name, timed):
    events = []

    class Recorded:
        def __init__(self):
            events.append("record")

        def backward(self):
            events.append("sweep")

    trial = sweep_trial(TINY[name], Recorded, list, lambda: None)
    trial.before()
    events.clear()
    trial.call()
    assert events == timed


def test_the_gpt_step_follows_the_profile():
    fast, strict = (results(Entrant("cpu", profile), TINY["step.gpt"]) for profile in ("fast", "strict"))
    assert fast[0][0].tolist() != strict[0][0].tolist()
