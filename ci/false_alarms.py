"""Certifies backends that are right but round otherwise. `python ci/false_alarms.py CASES [VARIANT...]` must
find no failure. With `--dtype bfloat16` or `--dtype float16` it runs all the cases of that dtype."""

import argparse
import runpy
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from typing import Any

from tapelaws.certify.catalogue import area_of, chosen
from tapelaws.checking.examining import Plan
from tapelaws.checking.failures import describe
from tapelaws.checking.graded import GradedLaw
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.model.backend import Hello
from tapelaws.model.tensors import DTYPES, HALF_DTYPES, Array
from tapelaws.mutants.in_16_bits import Narrowing, tape_on
from tapelaws.mutants.registry import right, tape_with
from tapelaws.mutants.variants import IN_16_BITS, VARIANTS
from tapelaws.ops.registry import OPS
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.backend import ReferenceBackend

MOST_INCONCLUSIVE = 0.1
"""Of the cases of one op. In 16 bits, of all cases."""
TENSOR_CORES = runpy.run_path(str(Path(__file__).parent.parent / "tests/testing/tensor_cores.py"))
ON_TENSOR_CORES = ("V100", "H100", "A100-tf32")
HALF_VARIANTS = (*IN_16_BITS, "wide", "pytorch-rules", "V100", "H100")


def on_tensor_cores(variant: str) -> ReferenceBackend:
    """The reference, with its products on a bit-level model of that unit."""
    unit, _, arithmetic = variant.partition("-")

    def arithmetic_in(dtype: Any) -> type[Arithmetic]:
        class OnTheUnit(Arithmetic):
            def matmul(self, a: Array, b: Array) -> Array:
                if a.dtype != "float32":
                    return super().matmul(a, b)
                operands = (x.astype(dtype) for x in (a, b))
                return TENSOR_CORES["product"](*operands, TENSOR_CORES["UNITS"][unit])

        return OnTheUnit

    class In16Bits(Narrowing):
        def __init__(self, usual: Arithmetic, dtype: Any) -> None:
            super().__init__(arithmetic_in(dtype)(usual.profile), dtype)

    class Backend(ReferenceBackend):
        def hello(self) -> Hello:
            return replace(super().hello(), arithmetic=arithmetic or "tensor-core")

    in_tf32 = {op: right(op, arithmetic_in("float32")) for op in OPS}
    return Backend(variant, tape_on(In16Bits, otherwise=tape_with(in_tf32 if arithmetic else {})))


def subject_of(variant: str, dtypes: Sequence[str] = ()) -> Subject:
    return Subject(
        on_tensor_cores(variant) if variant in ON_TENSOR_CORES else (VARIANTS | IN_16_BITS)[variant], dtypes
    )


def laws_on(variant: str) -> list[GradedLaw]:
    """Only those on which the variant differs from the reference."""
    of_rules = variant.endswith(("-scalars", "-rules"))
    areas = ["tapes", "optimizers"] if variant == "wide" else ["optimizers" if of_rules else "tapes"]
    laws = [law.at_level("correct") for law in chosen() if area_of(law.id) in areas]
    if variant in ON_TENSOR_CORES:
        products = [name for name, op in OPS.items() if op.samples.spanning]
        return [law for law in laws if law.id.partition(".")[2] in (*products, "graphs")]
    if variant not in ("descending", "fused", "step-by-step"):  # The others change only how an op is swept.
        laws = [law for law in laws if not law.id.startswith(("jvp.", "hvp."))]
    return laws


def alarms(outcome: Outcome, variant: str) -> list[str]:
    shortfall = outcome.shortfall("correct")
    texts = [describe(finding, variant) for finding in outcome.findings]
    return texts + ([f"{outcome.law} was not checked on {variant}: {shortfall}"] if shortfall else [])


def main(wanted: int, variants: list[str], dtype: str | None, size: str) -> int:
    totals, cases, inconclusive = Counter[str](), Counter[str](), Counter[str]()
    for seed, variant in zip(count(), cycle(variants)):
        subject = subject_of(variant, [dtype] if dtype else DTYPES)
        for law in laws_on(variant):
            outcome = run_law(law, subject, Plan(seed, size=size))
            texts = alarms(outcome, variant)
            totals.update(cases=outcome.cases, inconclusive=outcome.first.inconclusive, alarms=len(texts))
            if (op := outcome.law.partition(".")[2]) in OPS:
                cases[op] += outcome.cases
                inconclusive[op] += outcome.first.inconclusive
            for text in texts:
                print(f"seed {seed}: {text}", flush=True)
        if totals["cases"] >= wanted and variant == variants[-1]:
            break
    print(", ".join(f"{number} {name}" for name, number in totals.items()))
    shares = Counter({op: inconclusive[op] / cases[op] for op in +cases}).most_common(5)
    print("most often inconclusive:", ", ".join(f"{op} {share:.1%}" for op, share in shares))
    worst = totals["inconclusive"] / totals["cases"] if dtype else max((x for _, x in shares), default=0)
    return 1 if totals["alarms"] or worst > MOST_INCONCLUSIVE else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int)
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--dtype", choices=HALF_DTYPES)
    parser.add_argument("--size", choices=("small", "large"), default="large")
    options = parser.parse_intermixed_args()
    usual = HALF_VARIANTS if options.dtype else VARIANTS
    sys.exit(main(options.cases, options.variants or list(usual), options.dtype, options.size))
