"""Every edge of the kernels in turn, and sizes beyond what the laws can afford."""

from itertools import product

import numpy as np
import pytest

from support import assert_holds, leaf
from tapelaws import backends
from tapelaws.engine import _native
from tapelaws.engine.backend import EngineBackend
from tapelaws.laws import select
from tapelaws.laws.expect import expect_same_bits
from tapelaws.model import Backward, Node, TapeCase
from tapelaws.strategies.single_ops import TILE_EDGES, around

# A grain of 1 makes threads share even the smallest tensor.
CPU_PATHS = {
    f"{isa}, {threads} threads": EngineBackend(_native.cpu_device(isa, threads, 1))
    for isa in _native.instruction_sets()
    for threads in (1, 3)
}
REFERENCE = backends.load("reference")


def assert_agree(device, op, shapes, dtype, profile, oracle=REFERENCE, **fields):
    rng = np.random.default_rng(0)
    nodes = (
        *(leaf(rng.uniform(-2, 2, shape), dtype) for shape in shapes),
        Node(op, tuple(range(len(shapes))), fields),
    )
    output = oracle.run(TapeCase(nodes, (), dtype)).values[-1]
    seed = rng.uniform(-2, 2, output.shape).astype(dtype)
    assert_same_bits(device, TapeCase(nodes, (Backward(len(shapes), seed),), dtype, profile), oracle)


def assert_same_bits(device, case, oracle=REFERENCE):
    expected = oracle.run(case)
    for backend in CPU_PATHS.values() if device == "cpu" else [backends.load(device)]:
        expect_same_bits(backend.run(case), expected)


@pytest.mark.parametrize("path", CPU_PATHS)
@pytest.mark.parametrize(
    "law", select("*.chain_rule", "edges.*", "rule.*", "optimizer.clip", "training.*"), ids=lambda law: law.id
)
def test_every_cpu_path_obeys_the_laws(path, law):
    assert_holds(law, CPU_PATHS[path], examples=min(60, law.examples), seed=list(CPU_PATHS).index(path))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("profile", ["strict", "fast"])
class TestSameBitsAsTheReference:
    @pytest.mark.slow
    def test_at_every_edge(self, device, dtype, profile):
        for n in around(TILE_EDGES):
            assert_agree(device, "matmul", [(n, 3), (3, 5)], dtype, profile)
            assert_agree(device, "matmul_nt", [(2, n), (7, n)], dtype, profile)
            assert_agree(device, "mul", [(3, 1, n), (2, 1)], dtype, profile)
            assert_agree(device, "mse_loss", [(n, 3), (3,)], dtype, profile)
            assert_agree(device, "cross_entropy", [(9, n)], dtype, profile, targets=(0, n - 1, n // 2) * 3)
            assert_agree(device, "softmax", [(9, n)], dtype, profile)
            assert_agree(device, "layer_norm", [(n, 3), (3,), (3,)], dtype, profile)
            assert_agree(device, "layer_norm", [(3, n), (n,), (n,)], dtype, profile)
            assert_agree(device, "transpose", [(2, n, 35)], dtype, profile, axes=(0, 2, 1))
            assert_agree(device, "transpose", [(3, 2, n)], dtype, profile, axes=(1, 0, 2))
            assert_agree(device, "slice", [(3, n + 8)], dtype, profile, axis=1, start=n % 8, stop=n % 8 + 8)
            assert_agree(device, "index_select", [(2, 3, n)], dtype, profile, axis=1, indices=(2, 0, 2, 2))

    @pytest.mark.slow
    def test_products_with_few_rows_or_one_column(self, device, dtype, profile):
        for rows, depth, columns in product((1, 2, 6, 7), (1, 15, 16, 41, 512), (1, 33, 70)):
            assert_agree(device, "matmul", [(rows, depth), (2, depth, columns)], dtype, profile)
            assert_agree(device, "matmul_nt", [(columns, depth), (rows, depth)], dtype, profile)
            assert_agree(device, "matmul_nt", [(2, rows, depth), (columns, depth)], dtype, profile)

    @pytest.mark.parametrize("columns", [300, 1100])
    def test_masked_and_extreme_exponentials(self, device, dtype, profile, columns):
        x = np.linspace(-120, 100, 5 * columns).reshape(5, columns)
        x[0, 40:], x[0, 199], x[1, 17], x[2], x[3, -1] = -np.inf, 1, np.nan, -np.inf, np.inf
        for op in ("exp", "gelu", "softmax"):
            assert_same_bits(
                device, TapeCase((leaf(x, dtype), Node(op, (0,))), (Backward(1),), dtype, profile)
            )

    # On a GPU, a warp holds up to 1,024 columns in registers, and a block up to 8,192.
    @pytest.mark.parametrize("columns", [1023, 1024, 1025, 4097, 8191, 8192, 8193])
    def test_rows_that_just_fit_in_registers(self, device, dtype, profile, columns):
        assert_agree(device, "softmax", [(4, columns)], dtype, profile)
        assert_agree(device, "cross_entropy", [(4, columns)], dtype, profile, targets=(0, columns - 1) * 2)

    def test_rows_past_a_block(self, device, dtype, profile):
        assert_agree(device, "softmax", [(2, 33 * 4096 + 5)], dtype, profile)

    def test_products_past_a_panel_on_every_axis(self, device, dtype, profile):
        assert_agree(device, "matmul", [(97, 257), (257, 33)], dtype, profile)
        assert_agree(device, "matmul_nt", [(13, 257), (513, 257)], dtype, profile)
        assert_agree(device, "matmul", [(3, 1, 13, 17), (5, 17, 9)], dtype, profile)

    @pytest.mark.parametrize("side", [255, 256, 511, 512, 1023, 1024, 2047, 2048])
    def test_products_that_fill_a_gpu_with_each_tile(self, device, dtype, profile, side):
        if device != "cuda":
            pytest.skip("tests/cuda/test_tiles.py gives the emulator each tile")
        # The reference would take minutes, and the CPU is held to it above.
        cpu = backends.load("cpu")
        assert_agree(device, "matmul", [(side, side + 4), (side + 4, side - 4)], dtype, profile, cpu)
        assert_agree(device, "matmul_nt", [(side, 68), (side, 68)], dtype, profile, cpu)

    @pytest.mark.parametrize(
        ("shape", "axes"),
        [
            ((4097, 33), (0,)),
            ((9, 8193), (1,)),
            ((67, 3, 131), (0, 2)),
            ((67, 2, 67, 3), (0, 2)),
            ((3, 5, 129), (1,)),
            ((32, 300), (0,)),
            ((300, 31), (1,)),
        ],
    )
    def test_sums_past_a_block_in_every_layout(self, device, dtype, profile, shape, axes):
        assert_agree(device, "sum", [shape], dtype, profile, axes=axes)
        assert_agree(device, "max", [shape], dtype, profile, axes=axes)


def test_a_gradient_norm_of_three_levels(device):
    rng = np.random.default_rng(0)
    grads = [rng.random(elements, np.float32) for elements in (5, 4096 * 4096 + 4097, 0, 4097)]
    norms = []
    for kit in (backends.load(device).kit, REFERENCE.kit):
        params = [kit.parameter(grad) for grad in grads]
        for param, grad in zip(params, grads, strict=True):
            param.grad = grad
        norms.append(kit.clip_grad_norm(dict(zip("abcd", params, strict=True)), 1.0))
    assert norms[0] == norms[1]


@pytest.mark.slow
def test_a_tree_of_three_levels(device):
    assert_agree(device, "sum", [(4096 * 4096 + 4097,)], "float32", "fast")
    if device != "cuda-emulated":  # One emulated warp would take minutes.
        assert_agree(device, "softmax", [(4096 * 4096 + 4097,)], "float32", "fast")


def test_empty_tensors_with_64_bit_extents(device):
    assert_agree(device, "add", [(0, 2**40), (0, 1)], "float32", "fast")
    assert_agree(device, "matmul", [(0, 2**40), (2**40, 0)], "float64", "strict")
    assert_agree(device, "sum", [(2**33, 0, 2)], "float32", "strict", axes=(0, 1))
    assert_agree(device, "softmax", [(2**40, 0)], "float32", "fast")
    assert_agree(device, "transpose", [(2**40, 0)], "float32", "fast", axes=(1, 0))
    assert_agree(device, "index_select", [(0, 2**40)], "float32", "fast", axis=1, indices=(2**39,))
