"""Values known beforehand. Most are the smallest inputs of faults that frameworks have shipped."""

import json

import numpy as np
import pytest

from support import f32, leaf, outside_data
from tapelaws.model import Backward, Node, Sweep, TapeCase
from tapelaws.model.tensors import same_bits


def op(name, *args, **fields):
    return Node(name, args, fields)


EXAMPLES = {
    "a tensor times its transpose": ([leaf([[3]]), op("matmul_nt", 0, 0)], [Backward(1)], {0: [[6]]}),
    "a diamond": (
        [
            leaf(1),
            leaf(2),
            leaf(3),
            leaf(5),
            op("mul", 0, 1),
            op("mul", 4, 2),
            op("mul", 4, 3),
            op("add", 5, 6),
        ],
        [Backward(7)],
        {0: 16},
    ),
    "one cotangent for two operands": (
        [leaf(1), leaf(1), leaf(3), op("mul", 2, 0), op("add", 0, 1), op("add", 4, 3)],
        [Backward(5)],
        {0: 4, 1: 1},
    ),
    "a second backward": (
        [leaf(1), leaf(2), leaf(3), op("mul", 0, 1), op("mul", 3, 2)],
        [Backward(4), Backward(4)],
        {0: 12, 3: 6},
    ),
    "a deep chain": ([leaf(1), *(op("add", k, 0) for k in range(5000))], [Backward(5000)], {0: 5001}),
    "a dead branch through an infinity": (
        [leaf(2), leaf(np.inf), leaf(3), op("mul", 0, 1), op("mul", 0, 2)],
        [Backward(4)],
        {0: 3, 1: None, 3: None},
    ),
    "a broadcast": ([leaf([0]), leaf([[0], [0]]), op("add", 1, 0)], [Backward(2, f32([[1], [2]]))], {0: [3]}),
    "a row past 1024": (
        [leaf([0, 0]), leaf(np.zeros((1025, 2))), op("add", 1, 0)],
        [Backward(2)],
        {0: [1025, 1025]},
    ),
    "huge logits": (
        [leaf([[1e8, 1e8]]), op("cross_entropy", 0, targets=(0,))],
        [Backward(1)],
        {0: [[-0.5, 0.5]]},
    ),
    "a masked logit": (
        [leaf([[0, -np.inf, 0]]), op("cross_entropy", 0, targets=(2,))],
        [Backward(1)],
        {0: [[0.5, 0, -0.5]]},
    ),
    "a subnormal gradient": (
        [leaf(1), leaf(2**-100), leaf(2**-30), op("mul", 0, 1), op("mul", 3, 2)],
        [Backward(4)],
        {0: 2**-130},
    ),
    "accumulation in order": ([leaf(0)], [Sweep((f32(x),), 0) for x in (1e8, 1, -1e8, 1)], {0: 1}),
    "minus zero survives only equal shapes": (
        [leaf([[0]]), leaf([0]), op("add", 0, 1)],
        [Backward(2, f32([[-0.0]]))],
        {0: [[-0.0]], 1: [0.0]},
    ),
}


@pytest.mark.parametrize("profile", ["strict", "fast"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_gradients(backend, name, profile):
    nodes, steps, expected = EXAMPLES[name]
    grads = backend.run(TapeCase(tuple(nodes), tuple(steps), profile=profile)).grads
    for k, grad in expected.items():
        assert same_bits(grads[k], None if grad is None else f32(grad))


@pytest.mark.parametrize(
    ("nodes", "strict", "fast"),
    [
        ([leaf([[1e8, 1e8]]), op("cross_entropy", 0, targets=(0,))], np.log(2), np.log(2)),
        ([leaf(np.zeros((0, 3))), op("cross_entropy", 0, targets=())], np.nan, np.nan),
        ([leaf([2**24, 1, 1, 1]), op("sum", 0)], 2**24, 2**24 + 2),
        (
            [leaf([[-1, 1 + 2**-12]]), leaf([[1, 1 + 2**-12]]), op("matmul_nt", 0, 1)],
            [[2**-11]],
            [[2**-11 + 2**-24]],
        ),
        # The fused product underflows to -0.0, which a kernel that pads k with zeros loses.
        ([leaf([[-(2**-100)]]), leaf([[2**-100]]), op("matmul", 0, 1)], [[0.0]], [[-0.0]]),
    ],
)
def test_values(backend, nodes, strict, fast):
    for profile, value in (("strict", strict), ("fast", fast)):
        assert same_bits(backend.run(TapeCase(tuple(nodes), profile=profile)).values[-1], f32(value))


def test_run_gives_every_word_that_bendtorch_pins(cli, backend_name):
    path = outside_data("bendtorch-pins.jsonl")
    pins = [json.loads(line) for line in path.read_text().splitlines()]
    status, output, _ = cli("run", path, "--backend", backend_name)
    assert status == 0
    got, expected = [], []
    for pin, line in zip(pins, output.splitlines(), strict=True):
        for word in pin["expect"]:
            got.append(json.loads(line)[word["read"]][word["node"]]["hex"][8 * word["cell"] :][:8])
            expected.append(word["hex"])
    assert got == expected != []
