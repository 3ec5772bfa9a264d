import numpy as np
import pytest

from tapelaws.engine import Parameter, Tape


@pytest.mark.parametrize(("nodes", "rounds"), [(10_000, 40), (100_000, 5), (1_000_000, 3)])
def test_small_nodes(measure, benchmark, torch, device, nodes, rounds):
    if nodes > 10_000 and (device != "cpu" or benchmark.disabled):
        pytest.skip("the long chains are only for timing the CPU")
    x, c = np.array([1, 2, 3, 4], np.float32), np.full(4, 0.5, np.float32)

    def chain(x, c, nodes):
        y = x
        for _ in range(nodes // 2):
            y = y * c + x
        y.sum().backward()
        return x.grad

    def ours(nodes=nodes):
        tape = Tape("fast", device)
        return chain(tape.leaf(x), tape.leaf(c), nodes)

    def theirs(nodes=nodes):
        return chain(*(torch.tensor(array, device=device, requires_grad=True) for array in (x, c)), nodes)

    np.testing.assert_allclose(ours(1000), theirs(1000).cpu(), rtol=1e-6)
    measure(f"record, sweep and free {nodes:,} nodes of 4 cells", ours, theirs, rounds)


@pytest.mark.parametrize("profile", ["fast", "strict"])
def test_matmul(measure, torch, device, profile):
    arrays = np.random.default_rng(0).standard_normal((3, 512, 512), np.float32)
    a, b, seed = Parameter(arrays[0]), Parameter(arrays[1]), arrays[2]
    torch_a, torch_b = (torch.tensor(array, device=device, requires_grad=True) for array in arrays[:2])

    def ours():
        a.grad = b.grad = None
        tape = Tape(profile, device)
        (tape.leaf(a) @ tape.leaf(b)).backward(seed)

    def theirs():
        torch_a.grad = torch_b.grad = None
        (torch_a @ torch_b).backward(torch.from_numpy(seed).to(device))

    ours(), theirs()
    np.testing.assert_allclose(a.grad, torch_a.grad.cpu(), atol=1e-3)
    np.testing.assert_allclose(b.grad, torch_b.grad.cpu(), atol=1e-3)
    measure(f"512^3 matmul, forward and backward, {profile}", ours, theirs)
