"""The reference's own building blocks, against exact and high-precision arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from support import leaf, output_of
from tapelaws.laws.sums import fused, nearest
from tapelaws.model import Node, TapeCase
from tapelaws.model.tensors import same_bits
from tapelaws.reference import elementary
from tapelaws.reference.fma import fma


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def any_floats(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def true_value(name, x):
    with mpmath.workprec(150):
        mantissa, exponent = mpmath.frexp(getattr(mpmath, name)(mpmath.mpf(float(x))))
        return Fraction(int(mantissa * 2**150), 2**150) * Fraction(2) ** exponent


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fma_rounds_once(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    specials = np.array(
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype
    )
    a, b, c = rng.uniform(-2, 2, (3, 3000)).astype(dtype)
    near_one = 1 + rng.integers(1, 9, 3000).astype(dtype) * info.eps
    triples = [
        [grid.ravel() for grid in np.meshgrid(specials, -specials, specials)],
        [any_floats(rng, dtype, 3000) for _ in range(3)],
        (a, b, c),
        (a, b, -(a * b)),
        (a * info.tiny, b, c * info.tiny),
        (near_one, (2 - near_one) * info.eps / 2, near_one[::-1]),  # A hair below a tie.
    ]
    for a, b, c in triples:
        assert same_bits(fma(a, b, c), np.array([fused(*elements) for elements in zip(a, b, c, strict=True)]))


# Of all float32 inputs, those whose results lie nearest to a tie.
NEAREST_TO_TIES = {
    "exp": """
        -0x1.d2259ap+3 -0x1.e1dbe2p-8 0x1.fdff02p-17 -0x1.c1c4b8p-10 -0x1p-25 0x1.cd3982p-14
        0x1.8d7cb6p-12 0x1.747de2p-15 0x1.344e9cp-5 0x1.036492p+1 0x1.62b666p+1 0x1.fbff82p-18""",
    "log": """
        0x1.22d57p-65 0x1.827a74p-7 0x1.2f1fd6p+3 0x1.bacb4ap+25 0x1.c09d7cp+27 0x1.b121a6p+76
        0x1.5190cp+78 0x1.6351d8p+95 0x1.917748p-100 0x1.390ffp-93 0x1.98496ep-39 0x1.b97c7p-14""",
    "tanh": """
        0x1.86fbc4p-10 0x1.dc0accp-2 0x1.a83722p-6 0x1.5969ap+2 0x1.f860aap-5 0x1.8bd194p+2
        0x1.2d5c5cp-6 0x1.4ddf04p+2 0x1.416cfep-1 0x1.f178fcp+0 0x1.279b08p+1 0x1.916c0ap-8""",
}


@pytest.mark.parametrize("name", NEAREST_TO_TIES)
def test_float32_functions_are_correctly_rounded(name, backend):
    rng = np.random.default_rng(0)
    anywhere = np.abs(any_floats(rng, "float32", 3000))
    anywhere = anywhere[np.isfinite(anywhere)]
    inputs = {
        "exp": [*rng.uniform(-105, 89, 3000), 88.72283, 88.72284, -103.97207, -103.97208],
        "log": [*anywhere, *map(float.fromhex, elementary.LOG_HARD_CASES), 1e-45],
        "tanh": [*rng.uniform(-10, 10, 2000), *anywhere[anywhere < 20], 9.010913, 9.010914, 1e-45],
    }
    x = np.array([*inputs[name], *map(float.fromhex, NEAREST_TO_TIES[name].split())], np.float32)
    right = np.array([nearest(true_value(name, element), "float32") for element in x])
    assert same_bits(backend.run(TapeCase((leaf(x), Node(name, (0,))))).values[1], right)


def test_float64_functions_are_within_one_ulp():
    rng = np.random.default_rng(0)
    positive = np.abs(any_floats(rng, "float64", 2000))
    inputs = {
        "exp": [*rng.uniform(-745, 709.7, 2000), *rng.uniform(-1, 1, 2000)],
        "log": [*positive[np.isfinite(positive)], *rng.uniform(0.5, 2, 2000), 5e-324],
        "tanh": [*rng.uniform(-20, 20, 2000), *rng.uniform(-0.6, 0.6, 4000), *positive[positive < 1], 5e-324],
    }
    for name, x in inputs.items():
        for element, got in zip(x, getattr(elementary, name)(np.array(x)), strict=True):
            assert abs(Fraction(got) - true_value(name, element)) < Fraction(np.spacing(abs(got)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_functions_at_the_ends(dtype):
    x = np.array([-np.inf, -1e30, -0.0, 0, np.inf, np.nan], dtype)
    assert same_bits(elementary.exp(x), np.array([0, 0, 1, 1, np.inf, np.nan], dtype))
    assert same_bits(elementary.log(x), np.array([np.nan, np.nan, -np.inf, -np.inf, np.inf, np.nan], dtype))
    assert same_bits(elementary.tanh(x), np.array([-1, -1, -0.0, 0, 1, np.nan], dtype))
    assert same_bits(elementary.log(np.ones(1, dtype)), np.zeros(1, dtype))


def test_flush_to_zero_stops_the_reference_and_not_the_engine():
    pytest.importorskip("torch")
    code = """
import numpy as np, torch
from tapelaws.cli.main import main
from tapelaws.engine import Tape
smallest = np.ones(2**18, np.uint32).view(np.float32)
assert torch.set_flush_denormal(True)
for device in "cpu", "cuda-emulated":
    x = Tape(device=device).leaf(smallest)
    print(set((x + x).value.view(np.uint32).tolist()))
print((smallest + smallest).view(np.uint32).max(), main(["check", "--in-process"]))
"""
    lines = output_of(code, TAPELAWS_THREADS="2").splitlines()
    assert (lines[0], lines[1], lines[-1]) == ("{2}", "{2}", "0 2")
