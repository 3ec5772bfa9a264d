"""Exported vectors give the verdicts of `certify`, to a reader that has nothing but JSON."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import ROOT
from tapelaws import backends
from tapelaws.certify.judging import Reading, within
from tapelaws.certify.vectors import ends
from tapelaws.formats.case_json import decode_case, encode_result
from tapelaws.model.balls import Precision

BRIEFLY = ("--out", "v", "--scale", 0.2)


def numbers(tensor, dtype):
    size = np.dtype(dtype).itemsize
    return np.frombuffer(bytes.fromhex(tensor["hex"]), f">u{size}").astype(f"u{size}").view(dtype)


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def holds(vector, backend):
    """As docs/other-languages.md says to read one."""
    case = decode_case(vector["case"])
    result = encode_result(backend.run(case))
    for one in vector["expect"]:
        got = result[one["read"]]
        if one["read"] != "tangent":
            got = got[one["step"]][one["param"]] if one["read"] == "params" else got[one["node"]]
        dtype = case.dtypes[one["node"]] if "node" in one else case.dtype
        low, high = numbers(one["low"], dtype), numbers(one["high"], dtype)
        assert got is None or got["shape"] == one["low"]["shape"] == one["high"]["shape"]
        got = np.zeros_like(low) if got is None else numbers(got, dtype)
        with np.errstate(invalid="ignore"):
            if not (np.isnan(low) | ((low <= got) & (got <= high))).all():
                return False
    return True


def failures(path, name):
    backend = backends.load(name)
    return [vector for vector in lines_of(path) if not holds(vector, backend)]


@pytest.mark.parametrize(
    ("law", "dtype", "fault"),
    [
        ("op.mul", "float32", "fault-7-mul"),
        ("op.softmax", "float64", "fault-12-softmax"),
        ("op.sum", "bfloat16", "fault-45-sum"),
        ("rule.adam", "float32", "fault-16-adam"),
        ("optimizer.scaler", "float64", "fault-23-adam"),
    ],
)
def test_the_reference_passes_and_a_planted_fault_does_not(cli, law, dtype, fault):
    more = ("--size", "large") * (dtype == "bfloat16")
    assert cli("export", *BRIEFLY, "--law", law, "--dtype", dtype, *more)[0] == 0
    assert {vector["case"]["dtype"] for vector in lines_of(f"v/{law}.jsonl")} == {dtype}
    assert failures(f"v/{law}.jsonl", "reference") == []
    assert failures(f"v/{law}.jsonl", f"mutant:{fault}")


@pytest.mark.parametrize("law", ["op.tril", "op.cast", "jvp.tanh", "hvp.tanh", "rule.nadam"])
def test_pytorch_passes(cli, law):
    pytest.importorskip("torch")
    assert cli("export", *BRIEFLY, "--law", law)[0] == 0
    assert failures(f"v/{law}.jsonl", "torch") == []


@pytest.mark.slow
def test_a_muon_that_iterates_in_bfloat16_passes(cli):
    pytest.importorskip("torch")
    hello = {"name": "x", "rules": {"muon": ["lr", "ns_steps"]}, "limits": {"empty": False}}
    Path("hello.json").write_text(json.dumps(hello))
    assert cli("export", *BRIEFLY, "--hello", "hello.json")[0] == 0
    assert failures("v/rule.muon.jsonl", "torch") == []


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_ends_are_the_last_numbers_that_certify_passes(dtype):
    rng = np.random.default_rng(0)
    given = Precision.rounding(dtype, rescaled=False).given(rng.normal(size=40).astype(dtype))
    ball = given.widened(abs(given.mid) * rng.uniform(0, 0.3, 40))

    def fails(k, x):
        within([(Reading("value", 0, x), ball.moved(lambda part: part[k : k + 1]))], faults := [])
        return bool(faults)

    for end, outwards in zip(ends(ball, np.dtype(dtype)), (-np.inf, np.inf), strict=True):
        beyond = np.nextafter(end, np.array(outwards, dtype))
        assert {(fails(k, end[k : k + 1]), fails(k, beyond[k : k + 1])) for k in range(40)} == {(False, True)}


def test_a_seed_gives_the_same_files_in_any_number_of_jobs(cli):
    def exported(*more):
        assert cli("export", *BRIEFLY, "--law=op.neg", "--law=rule.sgd", *more)[0] == 0
        return {path.name: path.read_bytes() for path in Path("v").iterdir()}

    assert exported() == exported("--jobs", 2) != exported("--seed", 1)


def test_a_hello_chooses_the_cases(cli):
    hello = {"name": "x", "ops": ["leaf", "add"], "limits": {"max_rank": 2}}
    Path("hello.json").write_text(json.dumps(hello))
    assert cli("export", *BRIEFLY, "--hello", "hello.json", "--law=op.*")[0] == 0
    assert [path.name for path in Path("v").iterdir()] == ["op.add.jsonl"]
    cases = [vector["case"] for vector in lines_of("v/op.add.jsonl")]
    assert {node["op"] for case in cases for node in case["nodes"]} == {"leaf", "add"}
    assert (
        max(len(node["value"]["shape"]) for case in cases for node in case["nodes"] if "value" in node) == 2
    )
    Path("hello.json").write_text(json.dumps(hello | {"ops": ["leaf", "neg"]}))
    errors = cli("export", *BRIEFLY, "--hello", "hello.json", "--law=op.add", "--law=op.neg")[2]
    assert "op.add.jsonl is left as it was" in errors


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--law", "op.mull"], "did you mean"),
        (["--law", "shards.*"], "only the laws of tapes and of optimizers"),
        (["--hello", "hello.json", "--law", "op.mul"], "lists too little"),
        (["--hello", "hello.json", "--dtype", "float64"], "has no float64"),
        (["--hello", "typo.json"], "typo.json: "),
        (["--out", "hello.json"], "not a writable folder"),
    ],
)
def test_bad_arguments(cli, arguments, complaint):
    Path("hello.json").write_text('{"name": "x", "ops": ["leaf"]}')
    Path("typo.json").write_text('{"name": "x", "ops": ["leef"]}')
    status, output, errors = cli("export", "--out", "v", *arguments)
    assert (status, output, errors.count("\n"), Path("v").exists()) == (2, "", 1, False)
    assert complaint in errors


def test_stored_vectors_of_format_1_still_hold():
    assert failures(ROOT / "tests/stored/vectors-1.jsonl", "reference") == []


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
@pytest.mark.parametrize(("slope", "status"), [("(1 - y * y)", 0), ("(1.0001f - y * y)", 1)])
def test_the_c_example_tells_a_right_kernel_from_a_wrong_one(cli, slope, status):
    cli("export", *BRIEFLY, "--law=op.tanh")
    Path("read.c").write_text((ROOT / "examples/read_vectors.c").read_text().replace("(1 - y * y)", slope))
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "read.c", "-lm", "-o", "read"], check=True)
    run = subprocess.run(["./read"], input=Path("v/op.tanh.jsonl").read_bytes(), capture_output=True)
    assert (run.returncode, run.stdout.startswith(b"line ")) == (status, bool(status))
