"""Compiles every kernel with NVRTC, and looks for anything that could change a rounding, and for spills."""

import re

import pytest

from tapelaws.engine.cuda.source import MAIN, kernel_sources
from tapelaws.model import Unavailable

nvrtc = pytest.importorskip("tapelaws.engine.cuda.nvrtc")

REPORT = "--ptxas-options=--verbose"
FORBIDDEN = {
    "flushes subnormals": r"\.ftz\b",
    "approximates": r"\.(approx|full)\b",
    "adds atomically": r"^(atom|red)\.",
    "may be contracted": r"^(add|sub|mul)\.f(32|64)$",
    "rounds another way": r"\.(rz|rm|rp)\b",
    "fuses": r"^(fma|mad)\.",
}


def float_instructions(ptx):
    """By entry point. Functions that were not inlined count as one more."""
    before, *entries = re.split(r"\.entry\s+(\w+)", ptx)
    bodies = {"": before, **dict(zip(entries[::2], entries[1::2], strict=True))}
    return {name: set(re.findall(r"\b[a-z][\w.]*\.f(?:32|64)\b", body)) for name, body in bodies.items()}


def faults(ptx):
    return {
        (name, fault)
        for name, instructions in float_instructions(ptx).items()
        for fault, pattern in FORBIDDEN.items()
        if any(re.search(pattern, instruction) for instruction in instructions)
        and not (fault == "fuses" and name.startswith("matmul_fast"))
    }


def in_local_memory(log):
    """For each kernel in ptxas's report, the bytes that did not fit in registers."""
    frames = re.findall(r"Function properties for (\w+)\n.*?(\d+) bytes stack frame", log)
    return {name: int(size) for name, size in frames}


@pytest.mark.parametrize("architecture", [pytest.param("sm_80", marks=pytest.mark.slow), "sm_90"])
def test_the_kernels_compile_to_exact_arithmetic_in_registers(architecture):
    compiled = nvrtc.compile_kernels(kernel_sources(), architecture, (*nvrtc.OPTIONS, REPORT))
    assert compiled.cubin.startswith(b"\x7fELF")
    assert faults(compiled.ptx) == set()
    instructions = float_instructions(compiled.ptx)
    assert {"fma.rn.f32", "ld.global.v4.f32", "ld.shared.v4.f32"} <= instructions["matmul_fast_64x64_float32"]
    assert {"mul.rn.f64", "add.rn.f64"} <= instructions["matmul_strict_64x64_float64"]
    assert {"ld.global.v4.f32", "st.global.v4.f32"} <= instructions["map_add_float32"]
    assert in_local_memory(compiled.log) == {name: 0 for name in instructions if name}


@pytest.mark.parametrize(
    ("capability", "advice"),
    [(60, "6.0; the oldest .* 7.0"), (70, "'cuda12'"), (130, "13.0; .* a newer NVRTC")],
)
def test_a_card_that_cannot_be_served_is_told_what_to_do(monkeypatch, capability, advice):
    monkeypatch.setattr(nvrtc, "capabilities", lambda: [75, 120])
    with pytest.raises(Unavailable, match=advice):
        nvrtc.architecture_of(capability)


@pytest.mark.slow
@pytest.mark.parametrize("which", [min, max], ids=["oldest", "newest"])
def test_the_kernels_compile_to_exact_arithmetic_for_the_ends_of_this_nvrtcs_range(which):
    compiled = nvrtc.compile_kernels(kernel_sources(), nvrtc.architecture_of(which(nvrtc.capabilities())))
    assert compiled.cubin.startswith(b"\x7fELF")
    assert faults(compiled.ptx) == set()


def test_a_planted_spill_is_reported():
    source = b"""extern "C" __global__ void __launch_bounds__(1024, 2) planted(volatile float* x) {
        float held[64];
        for (int i = 0; i < 64; ++i) held[i] = x[i];
        for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
    }"""
    assert in_local_memory(nvrtc.compile_kernels({MAIN: source}, "sm_80", (REPORT,)).log)["planted"] > 0


@pytest.mark.parametrize(
    ("body", "option", "fault"),
    [
        ("x[0] *= x[1]", "--ftz=true", "flushes subnormals"),
        ("x[0] /= x[1]", "--prec-div=false", "approximates"),
        ("x[0] = __expf(x[1])", "--ftz=false", "approximates"),
        ("atomicAdd(x, x[1])", "--ftz=false", "adds atomically"),
        ("x[0] *= x[1]", "--fmad=true", "may be contracted"),
        ("x[0] = __fadd_rz(x[1], x[2])", "--ftz=false", "rounds another way"),
        ("x[0] += x[1] * x[2]", "--fmad=true", "fuses"),
    ],
)
def test_the_lint_catches(body, option, fault):
    source = f'extern "C" __global__ void planted(float* x) {{ {body}; }}'
    assert ("planted", fault) in faults(
        nvrtc.compile_kernels({MAIN: source.encode()}, "sm_80", (option,)).ptx
    )
