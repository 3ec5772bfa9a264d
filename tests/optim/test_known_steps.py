"""Steps whose right values are known beforehand: from faults that frameworks have shipped, and from flodl."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from tapelaws.engine.optim import schedules


def tensor(*elements):
    return {"shape": [len(elements)], "data": elements}


def grads(*each):
    return {"grads": [None if element is None else tensor(element) for element in each]}


FLODL = {"dialect": "flodl", "params": [tensor(1, 2)]}
TURNS = [{"grads": [tensor(*((1, 2), (0.5, -1))[step % 2])]} for step in range(7)]
EXAMPLES = {
    "eps comes after the correction": (
        {"rule": "adam", "options": {"lr": 1, "eps": 0.1}},
        [grads(1)],
        [-0.909091],
    ),
    "a gradient as small as eps": ({"rule": "adam", "options": {"lr": 1}}, [grads(1e-8)], [-0.5]),
    "a step count for each parameter": (
        {"rule": "adam", "options": {"lr": 0.1}, "params": [tensor(0), tensor(0)]},
        [grads(1, None), grads(1, 1)],
        [-0.2, -0.1],
    ),
    "an empty parameter last": (
        {"rule": "adam", "options": {"lr": 0.1}, "params": [tensor(1), tensor()]},
        [{"grads": [tensor(1), tensor()]}],
        [0.9],
    ),
    "decay scaled by the learning rate": (
        {"rule": "adamw", "options": {"lr": 0.1, "weight_decay": 0.5}, "params": [tensor(1)]},
        [grads(0)],
        [0.95],
    ),
    "decay inside Adagrad's sum": (
        {"rule": "adagrad", "options": {"lr": 0.1, "weight_decay": 1}, "params": [tensor(1)]},
        [grads(1)],
        [0.9],
    ),
    "a skipped first step": (
        {
            "rule": "sgd",
            "options": {"lr": 0.1, "momentum": 0.9},
            "params": [tensor(1)],
            "scaler": {"scale": 4, "growth": 2, "backoff": 0.5, "interval": 3},
        },
        [grads("inf"), grads(2)],
        [0.9],
    ),
    "a learning rate for every child": (
        {
            "children": [{"rule": "sgd"}, {"rule": "sgd"}],
            "filters": [{"among": [0]}],
            "params": [tensor(0), tensor(0)],
        },
        [{"set_lr": 0.5}, grads(1, 1)],
        [-0.5, -0.5],
    ),
    "a replaced learning rate is not scaled, so it cannot overflow": (
        {"rule": "sgd", "options": {"lr": 1e308}},
        [{"set_group_lr": {"group": 0, "lr": 0.25}}, {"scale_lr": 2}, grads(1)],
        [-0.5],
    ),
    "a schedule across a reload": (
        {
            "rule": "sgd",
            "options": {"lr": {"schedule": "multi_step", "start": 1, "factor": 0.1, "milestones": [2]}},
        },
        [grads(1), {"reload": True}, grads(1), grads(1), grads(1)],
        [-2.2],
    ),
    "RAdam before it rectifies": (
        {"rule": "radam", "options": {"lr": 1, "betas": [0.9, 0.9999]}},
        [grads(1)] * 5,
        [-5],
    ),
    "flodl's SGD": (
        FLODL | {"rule": "sgd", "options": {"lr": 0.5, "momentum": 0.9, "weight_decay": 0.1}},
        [{"grads": [tensor(1, 1)]}] * 2,
        [-0.5675, 0.29],
    ),
    "flodl's later NAdam": (
        FLODL | {"rule": "nadam", "options": {"lr": 0.1, "momentum_schedule": True}},
        TURNS,
        [0.479873, 1.766508],
    ),
}


def run(cli, backend_name, case, steps):
    Path("case.json").write_text(
        json.dumps({"kind": "optimizer", "params": [tensor(0)], **case, "steps": steps})
    )
    status, output, error = cli("run", "case.json", "--backend", backend_name)
    assert status == 0, error
    return json.loads(output)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_last_values(cli, backend_name, name):
    case, steps, expected = EXAMPLES[name]
    result = run(cli, backend_name, case, steps)
    assert set(result) == {"params", *["scales"] * ("scaler" in case)}
    assert len(result["params"]) == len(steps)
    elements = np.frombuffer(bytes.fromhex("".join(param["hex"] for param in result["params"][-1])), ">f4")
    assert elements == pytest.approx(expected, abs=1e-6)


def test_the_scale_has_no_floor_in_a_case_and_survives_a_reset(cli, backend_name):
    case = {"rule": "sgd", "scaler": {"scale": 1, "growth": 2, "backoff": 0.5, "interval": 2}}
    steps = [grads("nan"), grads(None), {"reset": True}, {"reload": True}, grads(1)]
    assert run(cli, backend_name, case, steps)["scales"] == [0.5, 0.5, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.warmup(schedules.cosine_decay(1, 0), 1, 2), [0.5, 1, 1, 0, 0]),
        (schedules.warmup(schedules.cosine_decay(1, 2), 1, 0), [1, 0.5, 0, 0]),
        (schedules.linear_schedule(0, 1, 0), [1, 1]),
        (schedules.linear_schedule(0.7, 0, 2), [0.7, 0.35, 0, 0]),
        (schedules.step_decay(1, 0.5, 2), [1, 1, 0.5, 0.5, 0.25]),
        (schedules.multi_step(1, 0.5, [3, 1, 1]), [1, 0.25, 0.25, 0.125]),
        (schedules.one_cycle(25, 4, 0.5), [1, 13, 25, 13, 1, 1]),
        (schedules.cyclic(1, 3, 2), [1, 2, 3, 2, 1, 2]),
        (schedules.cyclic(1, 3, 0, 0), [1, 1]),
        (schedules.join_schedules([lambda s: s, lambda s: 1 / 0, lambda s: 10 + s], [2, 2]), [0, 1, 10, 11]),
    ],
)
def test_schedules(schedule, rates):
    assert [schedule(step) for step in range(len(rates))] == rates


def test_a_long_cosine_follows_the_true_one_and_never_rises():
    rates = [schedules.cosine_decay(1, 10_000)(step) for step in range(10_001)]
    assert rates == pytest.approx(
        [(1 + math.cos(math.pi * s / 10_000)) / 2 for s in range(10_001)], abs=5e-16, rel=0
    )
    assert rates == sorted(rates, reverse=True)
