from support import assert_as_in_pytorch
from tapelaws import ops
from tapelaws.engine import Tape


def test_it_is_pytorchs(device):
    assert_as_in_pytorch(ops.sigmoid, lambda x: x.sigmoid(), (3, 5), device=device)


def test_it_saturates_without_a_nan(device):
    x = Tape(device=device).leaf([-1000.0, -100.0, 0.0, 100.0])
    (y := x.sigmoid()).backward()
    assert (y.value.tolist(), x.grad.tolist()) == ([0, 0, 0.5, 1], [0, 0, 0.25, 0])
