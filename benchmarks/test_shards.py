from itertools import count, islice

import numpy as np
import pytest

from tapelaws.bench.implementations.base import Trial
from tapelaws.shards import ShardReader


@pytest.mark.parametrize(("batch_size", "seq_length"), [(16, 128), (64, 1024)])
def test_reader(measure, device, tmp_path, batch_size, seq_length):
    if device != "cpu":
        pytest.skip("the reader uses no device")
    path, elements = tmp_path / "tokens.bin", batch_size * (seq_length + 1)
    np.random.default_rng(0).integers(50_000, size=2**24, dtype="<u4").tofile(path)
    batches = 2**24 // elements

    def by_hand():
        tokens = np.memmap(path, "<u4", "r")
        for start in islice(count(0, elements), batches):
            rows = tokens[start : start + elements].reshape(batch_size, -1).astype(np.int64)
            batch = rows[:, :-1], rows[:, 1:]
        return batch

    def ours():
        for batch in islice(ShardReader(path, batch_size, seq_length, layout="u32"), batches):  # noqa: B007
            pass
        return batch

    np.testing.assert_array_equal(ours(), by_hand())
    measure(
        f"read 2^24 tokens in batches of {batch_size} x {seq_length}",
        Trial(ours),
        Trial(by_hand),
        peer="numpy.memmap",
    )
