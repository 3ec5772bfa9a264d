"""Maps that wait, and then run as one chain, give the bits of maps that run one by one."""

import numpy as np
import pytest

from tapelaws.engine import Parameter, Tape, _native
from tapelaws.engine.optim import SGD

CHAINING, ONE_BY_ONE = (
    _native.cpu_device(_native.instruction_sets()[-1], 2, grain) for grain in (700, 2**40)
)
MOVES = (
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a - b * 0.5,
    lambda a, b: a / (b * b + 1),
    lambda a, b: -a,
    lambda a, b: a.tanh() * b,
    lambda a, b: (a < b).where(a, b).relu(),
    lambda a, b: a.reshape(-1).reshape(a.shape) + b,
    lambda a, b: a * b.mean(-1, keepdims=True),
    lambda a, b: a + b[0],
    lambda a, b: a.sigmoid() + b.stop_gradient(),
)


def swept(device, seed):
    """Few tensors stay alive, so most are never written to memory, and the sweep makes them again."""
    generator, tape = np.random.default_rng(seed), _native.Tape(device, True)
    leaves = [tape.leaf(generator.uniform(-1, 1, (37, 61)).astype(np.float32)) for _ in range(3)]
    alive, moves = list(leaves), MOVES[: generator.choice([5, 8, 11])]
    for _ in range(generator.integers(1, 90)):
        a, b, target = generator.integers(3, size=3)
        alive[target] = moves[generator.integers(len(moves))](alive[a], alive[b])
    for output in alive[:2]:
        output.backward()
    arrays = [*(x.value for x in alive), *(x.grad_or_zeros() for x in leaves)]
    return [np.where(np.isnan(x), np.nan, x).tobytes() for x in arrays]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph(seed):
    assert swept(CHAINING, seed) == swept(ONE_BY_ONE, seed)


def test_a_waiting_map_reads_a_parameter_as_it_was():
    weight = Parameter(np.ones(2**17, np.float32))
    weight.grad, optimizer = weight.value, SGD({"w": weight}, 0.25)
    doubled = Tape().leaf(weight) * 2
    optimizer.step()
    tripled = Tape().leaf(weight) * 3
    weight.value = np.zeros(2**17, np.float32)
    assert (set(doubled.value), set(tripled.value)) == ({2}, {2.25})
