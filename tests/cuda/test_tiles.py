"""Each tile of the CUDA matmul at its own edges. The laws' products are too small to reach them all."""

import itertools

import numpy as np
import pytest

from support import leaf
from tapelaws import backends
from tapelaws.engine import _native
from tapelaws.engine.backend import EngineBackend
from tapelaws.engine.cuda.emulator import Emulator
from tapelaws.laws.expect import expect_same_bits
from tapelaws.model import Backward, Node, TapeCase

TILES = _native.matmul_tiles()


class OneTile(Emulator):
    """Runs every product with one tile, whichever the launch code asks for."""

    def __init__(self, rows, columns, threads):
        super().__init__()
        self.size, self.threads = f"{rows}x{columns}", threads

    def launch(self, kernel, blocks, threads, argument):
        if kernel.startswith("matmul"):
            _, profile, _, dtype = kernel.split("_")
            kernel, threads = f"matmul_{profile}_{self.size}_{dtype}", self.threads
        super().launch(kernel, blocks, threads, argument)


def assert_agree(tile, op, a, b, profile):
    dtype, rows, columns, _, threads = tile
    shape = (*a.shape[:-1], b.shape[-1 if op == "matmul" else -2])
    seed = np.random.default_rng(1).uniform(-2, 2, shape).astype(dtype)
    case = TapeCase((leaf(a, dtype), leaf(b, dtype), Node(op, (0, 1))), (Backward(2, seed),), dtype, profile)
    backend = EngineBackend(_native.emulated_device("one tile", OneTile(rows, columns, threads)))
    result = backend.run(case)
    expect_same_bits(result, backends.load("reference").run(case))
    return result.values[-1]


@pytest.mark.parametrize("tile", TILES, ids=str)
class TestEachTile:
    @pytest.mark.parametrize("profile", ["strict", "fast"])
    def test_whole_ragged_and_unaligned(self, tile, profile):
        (_, rows, columns, depth, _), rng = tile, np.random.default_rng(0)
        for more_rows, more_depth, more_columns in [(0, 0, 0), (4, 4, -4), (1, -1, 4), (-1, 4, 2)]:
            m, k, n = rows + more_rows, 2 * depth + more_depth, columns + more_columns
            a, b = rng.uniform(-2, 2, (2, m, k)), rng.uniform(-2, 2, (k, n))
            assert_agree(tile, "matmul", a, b, profile)
            assert_agree(tile, "matmul_nt", a[0], b.T, profile)

    def test_vectors(self, tile):
        rng = np.random.default_rng(0)
        for m, k, n in itertools.product([1, 4], repeat=3):
            assert_agree(tile, "matmul", rng.uniform(-2, 2, (m, k)), rng.uniform(-2, 2, (k, n)), "fast")

    def test_the_padding_of_k_keeps_a_total_of_minus_zero(self, tile):
        tiny = np.full((3, 3), np.finfo(tile[0]).tiny)
        assert np.signbit(assert_agree(tile, "matmul", -tiny, tiny, "fast")).all()


class H100(Emulator):
    processors, max_blocks = 132, 2**31 - 1

    def launch(self, kernel, blocks, threads, argument):
        self.blocks = blocks


@pytest.mark.parametrize(("side", "least", "most"), [(128, 64, 64), (1024, 128, 1024), (4096, 512, 1024)])
def test_a_small_result_gets_small_tiles_and_a_large_one_large(side, least, most):
    driver = H100()
    x = _native.Tape(_native.emulated_device("idle", driver), True).leaf(np.ones((side, 64), np.float32))
    x.matmul_nt(x)
    assert least <= driver.blocks <= most
