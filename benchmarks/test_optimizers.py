import numpy as np
import pytest

from tapelaws.engine import Parameter, Tape
from tapelaws.engine.optim import Adam


@pytest.mark.parametrize(("count", "size"), [(1, 10_000_000), (1000, 256)])
def test_adam(measure, torch, device, count, size):
    values, grads = np.random.default_rng(0).standard_normal((2, count, size), np.float32)
    our_params = [Parameter(value) for value in values]
    their_params = [torch.tensor(value, device=device, requires_grad=True) for value in values]
    for our, their, grad in zip(our_params, their_params, grads, strict=True):
        Tape(device=device).leaf(our)
        our.grad, their.grad = grad, torch.tensor(grad, device=device)
    ours, theirs = Adam(our_params), torch.optim.Adam(their_params, fused=True)

    for _ in range(3):
        ours.step(), theirs.step()
    np.testing.assert_allclose(our_params[-1].value, their_params[-1].detach().cpu(), atol=2e-6)
    measure(f"Adam step on {count:,} x {size:,} parameters", ours.step, theirs.step)
