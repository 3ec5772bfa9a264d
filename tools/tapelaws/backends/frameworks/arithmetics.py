"""The error model that a framework's device and settings imply. Each function imports its own framework."""

import os
import re
from typing import Any

from tapelaws.model.refusals import Unsupported

# The values of jax_default_matmul_precision that keep all the bits of a float32 operand, or nearly all.
_WHOLE_IN_JAX = ("highest", "float32", "F32_F32_F32", "F64_F64_F64", "BF16_BF16_F32_X6", "BF16_BF16_F32_X9")
# These keep at least the 11 bits of TF32 on a GPU.
_TF32_IN_JAX = (None, "default", "high", "bfloat16", "tensorfloat32", "TF32_TF32_F32", "TF32_TF32_F32_X3")


def arithmetic_of(device: Any, multiplies: bool = True, convolves: bool = True) -> str:
    """For PyTorch, on a `torch.device` or its name. Only the settings of the products asked about count."""
    import torch

    kind = torch.device(device).type
    asked = ["matmul"] * multiplies + ["conv"] * convolves
    if kind == "cuda":
        return "tf32" if "tf32" in map(_cuda_precision, asked) else "tensor-core"
    if kind not in ("cpu", "xpu"):
        return "ieee"
    precisions = set(map(_onednn_precision, asked))
    if kind == "xpu":
        return "tf32" if "tf32" in precisions else "tensor-core"
    # oneDNN ignores a setting for which the CPU has no instructions.
    has = getattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True, "amx_fp16": True})()
    if "bf16" in precisions and (has.get("amx_bf16") or has.get("bf16")):
        raise Unsupported(
            "PyTorch is set to round float32 operands to bfloat16, which no arithmetic allows: "
            "set torch.backends.mkldnn.fp32_precision, and the float32 matmul precision, to the highest"
        )
    return "tf32" if "tf32" in precisions and has.get("amx_fp16") else "ieee"


def _cuda_precision(op: str) -> str:
    """`fp32_precision` follows the older `allow_tf32`, which may raise once the newer one has been set."""
    import torch

    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    if op == "conv" and not cudnn.enabled:  # It is then a matrix product.
        op = "matmul"
    if hasattr(cudnn, "conv"):
        return str((cuda.matmul if op == "matmul" else cudnn.conv).fp32_precision)
    return "tf32" if (cuda.matmul if op == "matmul" else cudnn).allow_tf32 else "ieee"


def _onednn_precision(op: str) -> str:
    import torch

    onednn = torch.backends.mkldnn
    if not onednn.enabled:
        return "ieee"
    if hasattr(onednn, op):
        return str(getattr(onednn, op).fp32_precision)
    return "bf16" if op == "matmul" and torch.get_float32_matmul_precision() == "medium" else "ieee"


def jax_arithmetic(device: Any) -> str:
    """For a `jax.Device`. A GPU uses TF32 unless it is told not to, and a TPU bfloat16."""
    import jax

    precision = jax.config.jax_default_matmul_precision
    if device.platform == "cpu":
        return "ieee"
    if precision in _WHOLE_IN_JAX:
        return "tensor-core"
    if device.platform != "tpu" and precision in _TF32_IN_JAX:
        return "tf32"
    raise Unsupported(
        f"JAX on a {device.platform} with the matmul precision {precision or 'default'!r} keeps fewer bits "
        "of a float32 operand than any arithmetic allows: set jax_default_matmul_precision to 'highest'"
    )


def mlx_arithmetic() -> str:
    """For its default device. With CUDA, and from Apple's M5 on, it uses TF32 unless it is told not to."""
    import mlx.core as mx

    if mx.default_device().type == mx.cpu:
        return "ieee"
    chip = re.match(r"Apple M(\d+)", str(getattr(mx, "device_info", mx.metal.device_info)()["device_name"]))
    if chip and int(chip[1]) < 5:
        return "ieee"
    return "tensor-core" if os.environ.get("MLX_ENABLE_TF32") == "0" else "tf32"


def tinygrad_arithmetic() -> str:
    """For its default device."""
    from tinygrad import helpers
    from tinygrad.device import Device

    kind = Device.DEFAULT.partition(":")[0]
    if kind in ("CUDA", "NV"):
        return "tf32" if helpers.ALLOW_TF32 else "tensor-core"
    return {"WEBGPU": "wgsl", "AMD": "tensor-core", "HIP": "tensor-core"}.get(kind, "ieee")
