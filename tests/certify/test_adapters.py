"""The adapters, on the real frameworks: what they pass, and that their known faults are found and
reproduce."""

import re
from pathlib import Path

import numpy as np
import pytest

from support import python
from tapelaws.backends import load
from tapelaws.model import Unavailable

WITHOUT_US = "import sys; sys.modules['tapelaws'] = None; exec(open(sys.argv[1]).read())"


def require(name):
    try:
        load(name).hello()
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize(
    ("name", "laws", "scale"),
    [
        ("torch", ["op.*", "tape.*", "rule.[sa]*"], 0.2),
        ("torch-foreach", ["rule.adam"], 0.3),
        ("mlx", ["op.[a-d]*", "op.[lmt]*", "rule.*"], 0.1),
        ("autograd", ["op.[a-r]*"], 0.1),
        ("jax", ["op.slice", "rule.sgd"], 0.05),
        ("jax-jit", ["op.matmul_nt", "rule.adam"], 0.05),
        ("tinygrad", ["op.neg"], 0.05),
    ],
)
def test_a_framework_is_correct_where_it_has_no_known_fault(cli, name, laws, scale):
    require(name)
    status, output, _ = cli("certify", name, "--seed", 0, "--scale", scale, *(f"--law={law}" for law in laws))
    assert status == 0, output


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("torch", "rule.rmsprop"),
        ("torch-fused", "rule.adam"),
        ("mlx", "op.sqrt"),
        ("autograd", "op.sqrt"),
        ("jax-jit", "op.cross_entropy"),
    ],
)
def test_a_known_fault_is_found_and_its_script_shows_it_alone(cli, name, law):
    require(name)
    assert cli("certify", name, "--seed", 0, "--law", law)[0] == 1
    run = python("-c", WITHOUT_US, Path(f"failures/{law}.correct.py"))
    assert run.returncode == 0, run.stderr
    expected, bound, got = map(
        float, re.fullmatch(r"expected (\S+) \+- (\S+), got (\S+)\n", run.stdout).groups()
    )
    assert not np.isclose(got, expected, rtol=0, atol=bound)


def test_a_missing_framework_is_exit_2():
    run = python(
        "-c", "import sys; sys.modules['torch'] = None; import tapelaws.cli.__main__", "certify", "torch"
    )
    assert (run.returncode, run.stdout) == (2, "")
    assert "needs torch" in run.stderr
