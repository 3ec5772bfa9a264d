"""The adapters, on the real frameworks: what they pass, and that their known faults are found and
reproduce."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from support import leaf, python
from tapelaws.backends import load
from tapelaws.model import Backward, Node, TapeCase, Unavailable
from tapelaws.model.tensors import DTYPES

WITHOUT_US = "import sys; sys.modules['tapelaws'] = None; exec(open(sys.argv[1]).read())"


def require(name):
    try:
        load(name).hello()
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize(
    ("name", "laws", "scale"),
    [
        ("torch", ["op.[!bl]*", "?vp.m*", "tape.*", "rule.[sn]*", "rule.ada[dgm]*"], 0.1),
        ("torch-foreach", ["rule.adam"], 0.3),
        ("mlx", ["op.[ad]*", "op.conv*", "op.[mt]*", "op.[gl]*norm", "?vp.[tv]*", "rule.[!m]*"], 0.1),
        ("autograd", ["op.[c-en]*", "op.[mrs]*", "?vp.s[!i]*"], 0.1),
        pytest.param("jax", ["?vp.neg", "tape.order", "rule.sgd"], 0.03, marks=pytest.mark.slow),
        pytest.param("jax-jit", ["op.relu", "rule.adam"], 0.05, marks=pytest.mark.slow),
        pytest.param("tinygrad", ["op.neg"], 0.05, marks=pytest.mark.slow),
        ("keras", ["rule.adam", "rule.nadam"], 0.1),
    ],
)
def test_a_framework_is_correct_where_it_has_no_known_fault(cli, name, laws, scale):
    require(name)
    options = ("--in-process", "--seed", 0, "--scale", scale)
    wide = [f"--dtype={dtype}" for dtype in load(name).hello().dtypes if dtype in DTYPES]
    status, output, _ = cli("certify", name, *options, *wide, *(f"--law={law}" for law in laws))
    assert status == 0, output


@pytest.mark.parametrize(
    ("name", "law"),
    [
        pytest.param("torch", "rule.rmsprop", marks=[pytest.mark.isolated, pytest.mark.slow]),
        ("torch-fused", "rule.adam"),
        ("torch", "op.logsumexp"),
        ("mlx", "op.pow"),
        ("mlx", "jvp.leaky_relu"),
        pytest.param("jax-jit", "op.cross_entropy", marks=pytest.mark.slow),
    ],
)
def test_a_known_fault_is_found_and_its_script_shows_it_alone(cli, name, law):
    require(name)
    assert cli("certify", name, "--seed", 0, "--law", law, "--scale", 0.1 if "jax" in name else 0.5)[0] == 1
    run = python("-c", WITHOUT_US, Path(f"failures/{law}.correct.py"))
    assert run.returncode == 0, run.stderr
    expected, bound, got = map(
        float, re.fullmatch(r"expected (\S+) \+- (\S+), got (\S+)\n", run.stdout).groups()
    )
    assert not np.isclose(got, expected, rtol=0, atol=bound)


def test_pytorchs_muon_overwrites_its_momentum_in_bfloat16(cli):
    require("torch")
    status, output, _ = cli(
        "certify", "torch", "--dtype", "bfloat16", "--law", "rule.muon", "--seed", 0, "--scale", 0.3
    )
    assert status == 1
    assert re.search("needs: muon: nesterov=false;.* bfloat16", output)


def test_a_call_that_the_library_is_too_old_for_is_not_covered(cli, monkeypatch):
    monkeypatch.delattr(pytest.importorskip("mlx.core"), "fast")
    laws = ("--law", "op.layer_norm", "--law", "op.neg", "--scale", 0.1, "--seed", 0)
    status, output, _ = cli("certify", "mlx", "--in-process", *laws)
    assert status == 0, output
    assert re.search(r"op.layer_norm +not covered", output)
    assert re.search(r"not covered in op.layer_norm: mlx .* lacks a call: .*'fast'", output)


def test_pytorch_nadam_subtracts_two_terms_and_is_right(cli):
    require("torch")
    one = {"shape": [], "data": [1]}
    options = {"lr": 1e-3, "betas": [0.1, 0.3]}
    for dtype in ("float32", "float64"):
        case = {"kind": "optimizer", "dtype": dtype, "rule": "nadam", "options": options}
        case |= {"params": [{"shape": [], "data": [-3]}], "steps": [{"grads": [one]}] * 8}
        Path("case.json").write_text(json.dumps(case))
        judged = ("run", "case.json", "--backend", "torch", "--in-process", "--judge", "rule.nadam.correct")
        assert cli(*judged)[:2] == (0, "rule.nadam.correct holds on this case\n")


def test_equal_scalars_are_leaves_of_their_own_in_tinygrad():
    require("tinygrad")
    case = TapeCase((leaf(9), leaf(9), Node("sub", (0, 1))), (Backward(2),))
    assert load("tinygrad").run(case).grads[:2] == [1, -1]


def test_a_missing_framework_is_exit_2(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    run = python("-c", "import tapelaws.cli.__main__", "certify", "torch", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert "needs torch" in run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it may not need Clang")
def test_tinygrad_without_its_compiler_is_not_blamed(tmp_path):
    pytest.importorskip("tinygrad")
    command = ("-m", "tapelaws.cli", "certify", "tinygrad", "--law=op.mul", "--in-process")
    run = python(*command, cwd=tmp_path, PATH=str(tmp_path), DEV="CPU", CACHELEVEL="0")
    assert (run.returncode, run.stdout, "clang" in run.stderr) == (2, "", True), run.stderr
