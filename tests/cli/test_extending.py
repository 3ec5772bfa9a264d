"""`--load`, with the examples of docs/extending.md. An op stays registered, so each run is a process."""

import json
import re
import shlex
from pathlib import Path

import pytest

from support import ROOT, python

PAGE = (ROOT / "docs/extending.md").read_text()
SWISH, BACKEND, SOFT_RELU, LAW = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
STORED = ROOT / "tests/stored/tape-2"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_ops.py").write_text(SWISH + SOFT_RELU + LAW)
    Path("my_backend.py").write_text(BACKEND)


def tapelaws(*arguments):
    return python("-m", "tapelaws.cli", *arguments)


@pytest.mark.parametrize("command", re.findall(r"^tapelaws (.*)", PAGE, re.MULTILINE))
def test_the_commands_of_the_page(command):
    if "my_backend" in command:
        pytest.importorskip("torch")
    briefly = {"check": ["--examples", 10], "certify": ["--scale", 0.2]}.get(command.split()[0], [])
    run = tapelaws(*shlex.split(command), *briefly)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search("swish_gate|gate.closes", run.stdout)


def test_an_op_has_the_same_bits_on_every_backend(backend_name):
    """The stored results are the reference's. Loaded, the op is traced; if not, its body is the case's."""
    for load in (["--load", "my_ops"], []):
        run = tapelaws("run", f"{STORED}.cases.jsonl", "--backend", backend_name, "--in-process", *load)
        assert (run.stdout, run.stderr) == (Path(f"{STORED}.results.jsonl").read_text(), "")


def test_a_wrong_gradient_is_caught_by_workers_and_replays():
    pytest.importorskip("torch")
    Path("my_backend.py").write_text(
        BACKEND.replace("torch.nn.functional.silu(a)", "a * a.sigmoid().detach()")
    )
    laws = ("--law", "op.swish_gate", "--scale", 0.1, "--jobs", 2)
    run = tapelaws("certify", "my_backend:backend", "--load", "my_ops.py", *laws)
    assert (run.returncode, "first difference: gradient of" in run.stdout) == (1, True), run.stderr
    assert json.loads(Path("failures/op.swish_gate.correct.json").read_text())["format"] == 2
    [replay] = re.findall("replay: tapelaws (.*)", run.stdout)
    assert tapelaws(*shlex.split(replay), "--judge", "op.swish_gate.correct").returncode == 1


@pytest.mark.parametrize(
    ("law", "right", "wrong"),
    [("meaning.soft_relu", ".sigmoid() * sharpness", ".sigmoid()"), ("gate.closes", "== 0", "== 1")],
)
def test_a_wrong_derivative_and_a_false_law_fail(law, right, wrong):
    Path("my_ops.py").write_text((SWISH + SOFT_RELU + LAW).replace(right, wrong))
    run = tapelaws("check", "--load", "my_ops.py", "--law", law, "--in-process")
    assert (run.returncode, f"{law} failed on cpu" in run.stdout) == (1, True), run.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("swish_gate(", "softmax(", "there is already an op 'softmax'"),
        ("elementwise(2)", "elementwise(1)", "they have 1 operands, and it takes 2"),
        ("a * ops", "(a if a else b) * ops", "cannot branch on a tensor's elements"),
        ("ops.sigmoid(a)", "a.sigmoidd()", "did you mean 'sigmoid'"),
        ("def ", "df ", "cannot load my_ops.py: SyntaxError"),
    ],
)
def test_a_mistake_in_the_file_is_named(right, wrong, complaint):
    Path("my_ops.py").write_text(SWISH.replace(right, wrong))
    run = tapelaws("check", "--load", "my_ops.py", "--law", "value.s*", "--examples", 1, "--in-process")
    assert (run.returncode, complaint in run.stderr) == (2, True), run.stderr


def test_the_engine_has_it_as_a_method_and_sweeps_it_without_python():
    script = """
import sys
from my_ops import swish_gate
from tapelaws.engine import Tape

tape, calls = Tape(), []
a, b = tape.leaf([0.0, 0.0]), tape.leaf(3.0)
y = a.swish_gate(b) + swish_gate(a, 1)
sys.setprofile(lambda frame, event, _: calls.append(event))
y.backward()
sys.setprofile(None)
print(len(tape), a.grad.tolist(), calls.count("call"))
"""
    run = python("-c", script)
    assert (run.stdout, run.stderr) == ("6 [2.0, 2.0] 0\n", "")


def checked(source, *laws):
    Path("more.py").write_text(f"import math, typing, hypothesis\n{SWISH}{LAW}\n{source}")
    options = ("--in-process", "--jobs", 1, "--seed", 0, *(f"--law={law}" for law in laws))
    run = tapelaws("check", "--load", "more.py", *options)
    return run.returncode, run.stdout + run.stderr


def test_a_derivative_that_is_nan_or_wrong_only_far_out_fails():
    source = """
@ops.op(samples=ops.elementwise())
def cube(x):
    return x**3

@ops.op(samples=ops.elementwise())
def relu6(x):
    return x.clamp(0, 6)

cube.derivative(lambda g, y, x: g * 3 * (2 * x.log()).exp())
relu6.derivative(lambda g, y, x: g * (x > 0))
"""
    assert "2 of 2 laws failed" in checked(source, "meaning.cube", "meaning.relu6")[1]


def test_ops_that_take_a_maximum_or_stop_a_gradient_and_a_law_that_assumes():
    source = """
@ops.op(samples=ops.rows())
def own_centred(x):
    return x - x.max(-1, keepdims=True)

@ops.op(samples=ops.reduction())
def own_least(x, *, axes: typing.Sequence[int] | None = None, keepdims=False):
    return -(-x).max(axes, keepdims)

@ops.op(samples=ops.elementwise())
def own_straight_through(x):
    return x + (x.sign() - x).stop_gradient().reshape(-1).reshape(x.shape)

@laws.law("own.assumes", given=st.integers(-2, 20).map(gated_by_zero))
def _(backend, case):
    hypothesis.assume(case.nodes[0].fields["value"] > 0)
"""
    status, output = checked(source, "*own*")
    assert status == 0, output


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("ops.op(samples=ops.elementwise(), meaning=math.tanh)(mine)", 2, "use the functions of mpmath"),
        ("laws.law('a.mine', given=st.just(gated_by_zero(1)))(lambda b, c: 1 / 0)", 2, "(more.py, line"),
        ("laws.law('a.mine', given=st.floats())(lambda b, c: None)", 2, "must give cases"),
        ("laws.law('a.mine', given=st.just(gated_by_zero(1)))(lambda b, c: False)", 1, "returned False"),
    ],
)
def test_a_users_mistake_is_not_called_ours(source, status, words):
    got, output = checked(f"def mine(x):\n    return x.tanh()\n{source}", "*.mine")
    assert (got, words in output, "internal error" in output) == (status, True, False), output


def test_a_derivative_may_use_its_own_op():
    growth = """
@ops.op(samples=ops.elementwise())
def growth(x):
    return x.exp()

growth.derivative(lambda g, y, x: g * growth(x))
"""
    Path("my_ops.py").write_text(SWISH + growth)
    run = tapelaws("check", "--load", "my_ops.py", "--law", "*.growth", "--examples", 10, "--jobs", 1)
    assert run.returncode == 0, run.stdout + run.stderr
