"""Replaying a tape of small nodes, beside recording it again."""

import numpy as np

from tapelaws.bench.implementations.base import Trial
from tapelaws.engine import Tape


def test_replay(measure, device):
    def record(start):
        tape = Tape("fast", device)
        x = y = tape.leaf(start)
        half = tape.constant(np.full(4, 0.5, np.float32))
        for _ in range(5000):
            y = y * half + x
        return tape, x, y

    def replay():
        tape.replay({x: ones})
        return y.value

    ones, (tape, x, y) = np.ones(4, np.float32), record(np.zeros(4, np.float32))
    assert replay().tolist() == record(ones)[2].value.tolist()
    measure(
        "replay 10,000 nodes of 4 elements",
        Trial(replay),
        Trial(lambda: record(ones)[2].value),
        peer="recording",
    )
