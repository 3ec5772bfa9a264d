"""One op on tensors that are already on the device, and large enough to keep it busy."""

import numpy as np
import pytest

from tapelaws.engine import Parameter, Tape

# Ours, PyTorch's, and the rank of each operand.
ON_CELLS = {
    "x + y": (lambda x, y: x + y, lambda x, y: x + y, [2, 2]),
    "x + a row": (lambda x, y: x + y, lambda x, y: x + y, [2, 1]),
    "relu": (lambda x: x.relu(), lambda x: x.relu(), [2]),
    "exp": (lambda x: x.exp(), lambda x: x.exp(), [2]),
    "transpose": (lambda x: x.transpose(axes=(1, 0)), lambda x: x.T.contiguous(), [2]),
    "sum of all": (lambda x: x.sum(), lambda x: x.sum(), [2]),
    "sum of each row": (lambda x: x.sum(1), lambda x: x.sum(1), [2]),
    "sum of each column": (lambda x: x.sum(0), lambda x: x.sum(0), [2]),
    "softmax": (lambda x: x.softmax(), lambda x: x.softmax(-1), [2]),
}
# Rows, depth and columns, after any batch.
PRODUCTS = [(4096, 4096, 4096), (1024, 1024, 1024), (128, 2048, 128), (1, 4096, 4096), (96, 512, 64, 512)]


@pytest.fixture
def compare(measure, torch, device):
    def run(workload, our_op, their_op, shapes, profile="fast", rounds=40):
        rng = np.random.default_rng(0)
        arrays = [rng.random(shape, np.float32) - np.float32(0.25) for shape in shapes]
        parameters = [Parameter(array) for array in arrays]
        tensors = [torch.from_numpy(array).to(device) for array in arrays]

        def ours():
            tape = Tape(profile, device)
            return our_op(*map(tape.constant, parameters))

        def theirs():
            return their_op(*tensors)

        expected = theirs()
        tolerance = 1e-4 * float(expected.abs().max())
        torch.testing.assert_close(torch.from_dlpack(ours()), expected, rtol=0, atol=tolerance)
        measure(workload, ours, theirs, rounds)

    return run


@pytest.mark.parametrize("name", ON_CELLS)
def test_cells(compare, device, name):
    side = 8192 if device == "cuda" else 3200
    ours, theirs, ranks = ON_CELLS[name]
    compare(f"{name}, on {side} x {side} cells", ours, theirs, [(side,) * rank for rank in ranks])


@pytest.mark.parametrize("profile", ["fast", "strict"])
@pytest.mark.parametrize("extents", PRODUCTS, ids=str)
def test_product(compare, device, extents, profile):
    *batch, rows, depth, columns = extents
    if device != "cuda" and np.prod(extents) > 2**31:
        pytest.skip("the largest product is only for timing a GPU")
    shapes = [(*batch, rows, depth), (*batch, depth, columns)]
    workload = f"matmul of {list(shapes[0])} and {list(shapes[1])}, {profile}"
    compare(workload, lambda a, b: a @ b, lambda a, b: a @ b, shapes, profile, rounds=20)
