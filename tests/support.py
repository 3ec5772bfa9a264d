import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tapelaws.checking.examining import Plan
from tapelaws.checking.failures import describe
from tapelaws.checking.graded import graded
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.engine import Tape
from tapelaws.model import Node

ROOT = Path(__file__).parent.parent


def f32(values):
    return np.array(values, np.float32)


def leaf(values, dtype=np.float32):
    return Node("leaf", fields={"value": np.array(values, dtype)})


def outside_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside data {name} is not here")
    return path


def check_law(law, backend, seed=0, **plan):
    return run_law(graded(law), Subject(backend), Plan(seed, most_findings=1, **plan))


def assert_holds(law, backend, examples, seed=0):
    outcome = check_law(law, backend, seed=seed, examples=examples)
    assert not outcome.findings, describe(outcome.findings[0], backend.hello().name)
    assert outcome.cases == (examples or law.examples)


def python(*arguments, stdin=None, cwd=None, **environment):
    """Runs a fresh interpreter, for what must not happen in this one."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


def output_of(code, **environment):
    run = python("-c", code, **environment)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def assert_fits_jenkins(path):
    """The children and the attributes that junit-10.xsd allows, of those that we or pytest might write."""
    totals = {"name", "time", "tests", "failures", "errors"}
    allowed = {
        "testsuites": ({"testsuite"}, totals),
        "testsuite": ({"properties", "testcase"}, totals | {"skipped", "timestamp", "hostname"}),
        "properties": ({"property"}, set()),
        "property": (set(), {"name", "value"}),
        "testcase": ({"failure", "skipped", "system-out"}, {"name", "time", "classname"}),
        "system-out": (set(), set()),
    } | dict.fromkeys(("failure", "skipped"), (set(), {"message", "type"}))
    for element in ElementTree.parse(path).iter():
        children, attributes = allowed[element.tag]
        assert ({child.tag for child in element} - children, {*element.keys()} - attributes) == (set(), set())


def planted(name):
    return f"{ROOT}/tests/certify/faulty.py:{name}"


def certified(cli, name, *laws, scale=0.3, seed=0, more=("--in-process",)):
    """Certifies a backend of `faulty.py`, and gives the exit status, the output and the JSON report."""
    options = ("--scale", scale, "--seed", seed, "--json", "r.json", *more)
    status, output, errors = cli("certify", planted(name), *(f"--law={law}" for law in laws), *options)
    assert status in (0, 1), errors
    return status, output, json.loads(Path("r.json").read_text())


def assert_as_in_pytorch(ours, theirs, *shapes, device="cpu"):
    """Two functions of tensors give the same value and gradients, in float64."""
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    arrays, tape = [rng.normal(size=shape) for shape in shapes], Tape("fast", device)
    mine, others = [tape.leaf(x) for x in arrays], [torch.tensor(x, requires_grad=True) for x in arrays]
    y, expected = ours(*mine), theirs(*others)
    cotangent = rng.normal(size=expected.shape)
    y.backward(cotangent)
    expected.backward(torch.tensor(cotangent))
    for got, right in zip(
        [y.value, *(x.grad for x in mine)], [expected, *(x.grad for x in others)], strict=True
    ):
        np.testing.assert_allclose(got, right.numpy(force=True), rtol=1e-11, atol=1e-13, strict=True)
