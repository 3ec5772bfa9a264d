"""Liger's kernels, each against its plain statement: `python ci/liger_kernels.py DTYPE [CHECK...]`.

They run on a GPU, or on a CPU with TRITON_INTERPRET=1. `ci/liger` installs what they need.
"""

import os
import sys
import time
from importlib import import_module
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from tapelaws.testing import Report, assert_correct

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE, DTYPE = "cpu" if IS_INTERPRETED else "cuda", getattr(torch, sys.argv[1])
ROWS = range(1, 20 if IS_INTERPRETED else 300)  # The interpreter takes some milliseconds for each row.
SIZES = {"rows": ROWS, "width": range(2, 1100)}


def liger(module: str, function: str) -> Any:
    return getattr(import_module(f"liger_kernel.ops.{module}"), f"Liger{function}Function").apply


def randn(*shape: int, scale: float = 1) -> Any:
    return (torch.randn(shape) * scale).to(DEVICE, DTYPE).requires_grad_()


def labels(rows: int, classes: int) -> Any:
    return torch.randint(classes, (rows,)).where(torch.arange(rows) % 5 != 1, -100).to(DEVICE)


def rms_norm() -> Report:
    return assert_correct(
        lambda x, w: liger("rms_norm", "RMSNorm")(x, w, 1e-6),
        lambda x, w: w * (x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype),
        inputs=lambda rows, width: (randn(rows, width), randn(width)),
        sizes=SIZES,
    )


def layer_norm() -> Report:
    return assert_correct(
        lambda x, w, b: liger("layer_norm", "LayerNorm")(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        inputs=lambda rows, width: (randn(rows, width), randn(width), randn(width)),
        sizes=SIZES,
    )


def swiglu() -> Report:
    return assert_correct(
        liger("swiglu", "SiLUMul"),
        lambda gate, up: F.silu(gate) * up,
        inputs=lambda rows, width: (randn(rows, width), randn(rows, width)),
        sizes=SIZES,
    )


def geglu() -> Report:
    return assert_correct(
        liger("geglu", "GELUMul"),
        lambda gate, up: F.gelu(gate, approximate="tanh") * up,
        inputs=lambda rows, width: (randn(rows, width), randn(rows, width)),
        sizes=SIZES,
    )


def softmax() -> Report:
    return assert_correct(
        liger("softmax", "Softmax"),
        lambda x: x.softmax(-1),
        inputs=lambda rows, width: randn(rows, width),
        sizes=SIZES,
    )


def rope() -> Report:
    def spec(q: Any, k: Any, cos: Any, sin: Any) -> Any:
        return [x * cos + torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1) * sin for x in (q, k)]

    def inputs(length: int, width: int) -> Any:
        angles = torch.outer(torch.arange(length), 1e4 ** -(torch.arange(0, width, 2) / width)).repeat(
            1, 1, 2
        )
        tables = [table.to(DEVICE, DTYPE) for table in (angles.cos(), angles.sin())]
        return randn(1, 3, length, width), randn(1, 1, length, width), *tables

    sizes = {"length": ROWS, "width": range(2, 130, 2)}
    return assert_correct(liger("rope", "Rope"), spec, inputs=inputs, sizes=sizes)


def cross_entropy() -> Report:
    return assert_correct(
        lambda logits, targets: liger("cross_entropy", "CrossEntropy")(logits, targets, None)[0],
        lambda logits, targets: F.cross_entropy(logits, targets),
        inputs=lambda rows, width: (randn(rows, width), labels(rows, width)),
        sizes=SIZES,
    )


def fused_linear_cross_entropy() -> Report:
    fused = liger("fused_linear_cross_entropy", "FusedLinearCrossEntropy")
    return assert_correct(
        lambda x, w, targets: fused(x, w, targets)[0],
        lambda x, w, targets: F.cross_entropy(x @ w.T, targets),
        inputs=lambda rows, width: (randn(rows, 24), randn(width, 24, scale=0.2), labels(rows, width)),
        sizes=SIZES,
    )


def kl_div(sizes: Any = SIZES) -> Report:
    """With `log_softmax` inside, a kernel that overwrites its input spoils that op's gradient."""
    return assert_correct(
        lambda logits, targets: liger("kl_div", "KLDivLoss")(logits.log_softmax(-1), targets),
        lambda logits, targets: F.kl_div(logits.log_softmax(-1), targets, reduction="batchmean"),
        inputs=lambda rows, width: (randn(rows, width), randn(rows, width).detach().softmax(-1)),
        sizes=sizes,
    )


def old_kl_div() -> Report:
    """Before 0.3.1 the loss is also NaN at any other width than a power of two."""
    return kl_div({"rows": ROWS, "width": [2, 4, 32, 256]})


CHECKS = (
    rms_norm,
    layer_norm,
    swiglu,
    geglu,
    softmax,
    rope,
    cross_entropy,
    fused_linear_cross_entropy,
    kl_div,
)


def complete_the_interpreter() -> None:
    """It lacks two functions of libdevice, and leaves a float argument a Python float."""
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def tensor(array: Any, like: Any) -> Any:
        return tl.tensor(interpreter.TensorHandle(array, like.scalar), like)

    convert = interpreter._implicit_cvt
    interpreter._implicit_cvt = lambda x: (
        tensor(np.float32([x]), tl.float32) if type(x) is float else convert(x)
    )
    libdevice.tanh = lambda x: tensor(np.tanh(x.handle.data), x.type)
    libdevice.rsqrt = lambda x: tl.rsqrt(x)  # The interpreter replaces tl.rsqrt later.
    np.seterr(all="ignore")


def main(names: list[str]) -> int:
    if IS_INTERPRETED:
        complete_the_interpreter()
    failures = 0
    for check in [globals()[name] for name in names] or CHECKS:
        start = time.perf_counter()
        try:
            text = str(check()).split("\n")[0]
        except AssertionError as error:
            text, failures = str(error), failures + 1
        print(f"{check.__name__}, {sys.argv[1]}, {time.perf_counter() - start:.0f} s: {text}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:]))
