"""Planted faults fail, and right kernels pass with the rounding that they keep."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from testing import on_tensor_cores, tensor_cores
from testing.fused_kernels import SCAN, SUBJECTS, ChunkedScan, decayed_attention

ALL = SUBJECTS | {"scan": SCAN}


def options(one, dtype=torch.bfloat16):
    return {"inputs": one.inputs(dtype), "sizes": one.sizes}


@pytest.fixture
def unshrunk(monkeypatch):
    monkeypatch.setattr("tapelaws.testing.shrinking.MOST_TRIES", 0)


@pytest.mark.usefixtures("unshrunk")
@pytest.mark.parametrize(
    ("name", "fault", "rounding"),
    [(name, fault, "as_written") for name, one in ALL.items() for fault in one.faults_of_logic]
    + [(name, fault, "once") for name, one in ALL.items() for fault in one.faults_of_rounding],
)
def test_a_fault_is_caught_in_bfloat16(name, fault, rounding, failure):
    one = ALL[name]
    assert "is wrong in" in failure(one.kernel(fault), one.spec, rounding=rounding, **options(one))


@pytest.mark.parametrize(
    ("name", "style"), [(name, style) for name, one in ALL.items() for style in one.right_styles]
)
def test_a_right_kernel_keeps_its_rounding(name, style, check):
    one = ALL[name]
    report = check(one.kernel(style), one.spec, effort=0.1, **options(one))
    assert report.rounding == one.right_styles[style]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", SUBJECTS)
def test_eager_pytorch_keeps_its_spec_as_written(name, dtype, check):
    one = SUBJECTS[name]
    assert min(check(one.spec, one.spec, effort=0.1, seed=1, **options(one, dtype)).judged.values()) > 0


def test_the_scan_has_the_reported_gradients():
    """With chunks of 16, the token at which the fault was reported is the 17th."""
    q, k, v = (torch.ones(17, 1, requires_grad=True) for _ in "qkv")
    log_decay = torch.full((17,), 0.5).log()
    right, wrong = (
        torch.autograd.grad(y[16].sum(), v)[0].ravel()[-3:].tolist()
        for y in (
            decayed_attention(q, k, v, log_decay),
            ChunkedScan.apply(q, k, v, log_decay, "dv_lacks_decay"),
        )
    )
    assert (right, wrong) == (pytest.approx([0.25, 0.5, 1]), pytest.approx([0.5, 0.5, 1]))


def test_a_bias_gradient_that_stalls_is_caught(failure):
    class Biased(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, bias: x + bias)
        backward = staticmethod(lambda ctx, g: (g, sum(g)))

    x, bias = (torch.randn(shape).bfloat16().requires_grad_() for shape in ((512, 2), 2))
    assert "got 256, expected 512" in failure(Biased.apply, lambda x, bias: x + bias, x, bias)


def test_the_model_of_tensor_cores_cuts_toward_zero():
    a, b = np.float16([[1, 2.0**-12, 2.0**-12]]), np.float16([[1], [1.5 * 2.0**-12], [2.0**-12]])
    products = {name: tensor_cores.product(a, b, unit)[0, 0] - 1 for name, unit in tensor_cores.UNITS.items()}
    assert products == {"V100": 0, "A100": 2.0**-23, "H100": 2.0**-23}


@pytest.mark.parametrize(
    ("card", "dtype", "arithmetic"),
    [
        ("V100", torch.float16, "tensor-core"),
        ("H100", torch.bfloat16, "tensor-core"),
        ("A100", torch.float32, "tf32"),
    ],
)
def test_a_tensor_core_keeps_once_under_its_arithmetic(card, dtype, arithmetic, check):
    kernel, inputs = on_tensor_cores.matmul(tensor_cores.UNITS[card]), on_tensor_cores.matmul_inputs(dtype)
    options = {"inputs": lambda: inputs(5, 70, 3), "rounding": "once"}
    assert check(kernel, torch.matmul, arithmetic=arithmetic, **options).arithmetic == arithmetic


def test_tf32_fails_under_any_other_arithmetic_and_is_told_so(failure):
    kernel = on_tensor_cores.matmul(tensor_cores.UNITS["A100"])
    operands = on_tensor_cores.matmul_inputs(torch.float32)(5, 70, 3)
    assert "would pass under arithmetic='tf32'" in failure(
        kernel, torch.matmul, *operands, arithmetic="tensor-core"
    )
