"""Checks kernels that are right. `python ci/kernel_false_alarms.py CASES [NAME...]` must find no failure.

A name is like `attention-*-float16`. Each kernel is held to the tightest rounding that it promises.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

import torch

from tapelaws.testing import assert_correct

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from testing import on_tensor_cores
from testing.fused_kernels import SCAN, SUBJECTS
from testing.tensor_cores import UNITS

DTYPES = ("bfloat16", "float16", "float32")
Check = tuple[str, str, Callable[..., Any], Callable[..., Any], dict[str, Any]]
"""A kind, a name, a kernel, its spec and the options."""


def checks(dtype: Any) -> Iterator[Check]:
    for name, one in (SUBJECTS | {"scan": SCAN}).items():
        options = {"inputs": one.inputs(dtype), "sizes": one.sizes}
        for style, rounding in one.right_styles.items():
            yield (
                "hand-written",
                f"{name}-{style}",
                one.kernel(style),
                one.spec,
                options | {"rounding": rounding},
            )
        for label, kernel in {"eager": one.spec, **one.in_pytorch}.items():
            yield "eager PyTorch", f"{name}-{label}", kernel, one.spec, options
        if one is not SCAN:
            yield "torch.compile", f"{name}-compiled", torch.compile(one.spec), one.spec, options
    arithmetic = "tf32" if dtype == torch.float32 else "tensor-core"
    for card, unit in UNITS.items():
        if card == "V100" and dtype != torch.float16:
            continue
        options = {"inputs": on_tensor_cores.matmul_inputs(dtype), "sizes": on_tensor_cores.MATMUL_SIZES}
        options |= {"rounding": "once", "arithmetic": arithmetic}
        yield "tensor-core model", f"matmul-{card}", on_tensor_cores.matmul(unit), torch.matmul, options
        one = SUBJECTS["attention"]
        options = {"inputs": one.inputs(dtype), "sizes": {"length": range(1, 140), "width": [16, 32]}}
        options |= {"rounding": "matmul", "arithmetic": arithmetic}
        yield (
            "tensor-core model",
            f"attention-{card}",
            on_tensor_cores.flash_attention(unit),
            one.spec,
            options,
        )


def main(wanted: int, patterns: list[str]) -> int:
    cases, alarms = Counter[str](), 0
    for seed in count():
        for dtype in DTYPES:
            torch.compiler.reset()
            for kind, name, kernel, spec, options in checks(getattr(torch, dtype)):
                if not any(fnmatchcase(f"{name}-{dtype}", pattern) for pattern in patterns):
                    continue
                try:
                    report = assert_correct(kernel, spec, seed=seed, **options)
                    cases[kind] += report.cases
                    print(f"{name}-{dtype}, seed {seed}: {report.cases} cases, {report.rounding}", flush=True)
                except AssertionError as error:
                    alarms += 1
                    print(f"ALARM {name}-{dtype}: {error}", flush=True)
        if cases.total() >= wanted or not cases:
            break
    print(f"{alarms} alarms; {cases.total()} cases passed:", ", ".join(f"{n} {k}" for k, n in cases.items()))
    return int(alarms > 0 or not cases)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(main(int(sys.argv[1]), sys.argv[2:] or ["*"]))
