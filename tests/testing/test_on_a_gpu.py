"""Real tensor cores, FlashAttention and Triton. `ci/gpu` runs these, and prints each report."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

from torch.nn.attention import SDPBackend, sdpa_kernel

from tapelaws.pytorch.conversions import to_numpy
from testing import on_tensor_cores, tensor_cores
from testing.fused_kernels import SUBJECTS, attention, sdpa

HALVES = [torch.bfloat16, torch.float16]
MATMUL_SIZES = {"rows": range(1, 300), "terms": range(1, 4200), "columns": range(1, 300)}


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_the_model_of_tensor_cores_has_this_cards_bits(dtype):
    unit = {(8, 0): "A100", (9, 0): "H100"}.get(torch.cuda.get_device_capability())
    if not unit:
        pytest.skip("there is no model of this card")
    torch.manual_seed(0)
    a, b = ((torch.randn(256, 256) * 2 ** (torch.randn(256, 256) * 3 - 4)).to("cuda", dtype) for _ in "ab")
    got = to_numpy(torch.mm(a, b, out_dtype=torch.float32))
    assert np.array_equal(got, tensor_cores.product(to_numpy(a), to_numpy(b), tensor_cores.UNITS[unit]))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_16_bit_product_rounds_once_unless_it_may_reduce_in_16_bits(dtype, check, monkeypatch):
    options = {"inputs": on_tensor_cores.matmul_inputs(dtype, "cuda"), "sizes": MATMUL_SIZES}
    assert check(torch.matmul, torch.matmul, rounding="matmul", **options).arithmetic == "tensor-core"
    for name in ("bf16", "fp16"):
        monkeypatch.setattr(torch.backends.cuda.matmul, f"allow_{name}_reduced_precision_reduction", False)
    check(torch.matmul, torch.matmul, rounding="once", **options)


def test_tf32_passes_only_under_its_own_arithmetic(check, monkeypatch):
    options = {"inputs": on_tensor_cores.matmul_inputs(torch.float32, "cuda"), "sizes": MATMUL_SIZES}
    assert check(torch.matmul, torch.matmul, **options).arithmetic == "tensor-core"
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert check(torch.matmul, torch.matmul, **options).arithmetic == "tf32"
    with pytest.raises(AssertionError, match="would pass under arithmetic='tf32'"):
        check(torch.matmul, torch.matmul, arithmetic="tensor-core", **options)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_fused_attention_keeps_matmul(backend, dtype, check):
    def kernel(q, k, v):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return sdpa(q, k, v)

    # cuDNN compiles for each shape, and takes no single key.
    lengths = [2, 63, 64, 65, 129, 264] if backend == "CUDNN_ATTENTION" else range(1, 520)
    sizes, inputs = {"length": lengths, "width": [64, 128]}, SUBJECTS["attention"].inputs(dtype, "cuda")
    assert check(kernel, attention, inputs=inputs, sizes=sizes, rounding="matmul").rounding == "matmul"


@pytest.mark.parametrize("name", SUBJECTS)
@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_a_spec_passes_as_written(name, is_compiled, check):
    one = SUBJECTS[name]
    inputs = one.inputs(torch.bfloat16, "cuda")
    check(torch.compile(one.spec) if is_compiled else one.spec, one.spec, inputs=lambda: inputs(**one.shape))


def test_the_ops_that_only_a_gpu_has_are_read(check):
    def block(x, weight):
        normed = torch.nn.functional.rms_norm(x, weight.shape, weight)
        return sdpa(normed, normed, normed), torch.nn.functional.batch_norm(x, None, None, training=True)

    x, weight = (torch.randn(shape, device="cuda").bfloat16().requires_grad_() for shape in ((2, 9, 64), 64))
    check(block, block, x, weight)
