"""Prints the table of docs/kernels.md: what `assert_correct` catches of each planted fault, and what two
usual tests do on the same inputs. `python ci/kernel_detection.py SEEDS`
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from tapelaws.testing import assert_correct, shrinking
from tapelaws.testing.in_torch import differentiated

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from testing.fused_kernels import SCAN, SUBJECTS, Subject

OURS = {
    "once": ("once", torch.bfloat16),
    "matmul": ("matmul", torch.bfloat16),
    "as_written": ("as_written", torch.bfloat16),
    "float32": ("as_written", torch.float32),
}
Case = tuple[list[Any], list[Any]]
"""The arguments and the cotangents."""


def outcome(kernel: Any, one: Subject, rounding: str, dtype: Any, seed: int, is_fixed: bool) -> str:
    inputs = one.inputs(dtype)
    options = {"inputs": lambda: inputs(**one.shape)} if is_fixed else {"inputs": inputs, "sizes": one.sizes}
    with TemporaryDirectory() as folder:
        try:
            assert_correct(kernel, one.spec, rounding=rounding, seed=seed, failures=folder, **options)
        except AssertionError as error:
            return "wrong" if " is wrong" in str(error) else "inconclusive"
    return "right"


def cases_of(one: Subject, seed: int) -> list[Case]:
    """Those that `assert_correct` makes at the fixed shape. The first is all normal."""
    cases: list[Case] = []

    def listening(*arguments: Any) -> Any:
        given = [x.detach().clone().requires_grad_(x.requires_grad) for x in arguments]
        y = one.kernel("once")(*arguments)
        y.register_hook(
            lambda g: cases.append((given, [(g.double().flatten().numpy(), y.shape, y.stride(), 0)]))
        )
        return y

    assert outcome(listening, one, "once", torch.bfloat16, seed, is_fixed=True) == "right"
    return cases


def results(function: Callable[..., Any], case: Case) -> list[Any]:
    outputs, gradients = differentiated(function, *case)
    return [x.double() for x in (*outputs, *gradients)]


def usual_tests(one: Subject, case: Case) -> dict[str, Callable[[list[Any]], bool]]:
    """Whether results pass, beside the spec in float64."""
    wide = [
        x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x for x in case[0]
    ]
    truth = results(one.spec, (wide, case[1]))
    eagers = [(a - b).abs().max() for a, b in zip(results(one.spec, case), truth, strict=True)]
    return {
        "assert_close": lambda got: all(
            torch.allclose(a, b, 1.6e-2, 1e-5) for a, b in zip(got, truth, strict=True)
        ),
        "twice eager": lambda got: all(
            (a - b).abs().max() <= 2 * error for a, b, error in zip(got, truth, eagers, strict=True)
        ),
    }


def usual_verdicts(
    one: Subject, faults: list[str], seed: int, alarms: Counter[str]
) -> Iterator[tuple[str, str]]:
    """Each fault with a column that catches it, in a case that the kernel without it passes."""
    for k, case in enumerate(cases_of(one, seed)):
        got = {style: results(one.kernel(style), case) for style in (*one.right_styles, *faults)}
        for test, passes in usual_tests(one, case).items():
            for columns in [f"{test}, all"] + [f"{test}, normal"] * (k == 0):
                alarms[columns] += sum(not passes(got[style]) for style in one.right_styles)
                alarms[f"of {columns}"] += len(one.right_styles)
                if passes(got["once"]):
                    yield from ((fault, columns) for fault in faults if not passes(got[fault]))


def main(seeds: int) -> None:
    usual = [f"{test}, {which}" for test in ("assert_close", "twice eager") for which in ("normal", "all")]
    columns = [*(f"{name}, {how}" for how in ("sizes", "fixed") for name in OURS), *usual]
    print("| Fault |", " | ".join(columns), "|")
    always, alarms = Counter[str](), Counter[str]()
    for name, one in (SUBJECTS | {"scan": SCAN}).items():
        faults, caught = [*one.faults_of_logic, *one.faults_of_rounding], defaultdict[Any, set[int]](set)
        for seed in range(seeds):
            for key in usual_verdicts(one, faults, seed, alarms) if one is not SCAN else ():
                caught[key].add(seed)
            for fault in faults:
                for how in ("sizes", "fixed"):
                    for level, (rounding, dtype) in OURS.items():
                        if dtype == torch.float32 and fault in one.faults_of_rounding:
                            continue
                        if outcome(one.kernel(fault), one, rounding, dtype, seed, how == "fixed") == "wrong":
                            caught[fault, f"{level}, {how}"].add(seed)
        for fault in faults:
            counts = [len(caught[fault, column]) for column in columns]
            print(f"| {name}.{fault} |", " | ".join(map(str, counts)), "|", flush=True)
            always.update(c for c, n in zip(columns, counts, strict=True) if n == seeds and one is not SCAN)
    print("| on every seed, without the scan |", " | ".join(str(always[column]) for column in columns), "|")
    for column in usual:
        print(f"{column}: fails {alarms[column]} of {alarms[f'of {column}']} cases of right kernels")


if __name__ == "__main__":
    torch.set_num_threads(1)
    shrinking.MOST_TRIES = 0
    main(int(sys.argv[1]))
