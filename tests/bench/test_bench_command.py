"""The command from end to end, at the tiny size. Nothing here depends on how long anything takes."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from support import ROOT
from tapelaws.bench import measuring

STORED = ROOT / "tests/stored/bench-1.json"
QUICK = ("bench", "--size", "tiny", "--rounds", 2)
OWN_BACKEND = """
import json, os, signal
from dataclasses import replace
from pathlib import Path
from tapelaws.backends import load

class Mine:
    def hello(self):
        return replace(load("reference").hello(), ops=("leaf", "add", "mul", "sum", "relu", "exp", "log"))

    def run(self, case):
        print("chatter")
        ops, result = {node.op for node in case.nodes}, load("reference").run(case)
        if "relu" in ops:
            return replace(result, grads=[1.01 * grad for grad in result.grads])
        if "exp" in ops:
            os.kill(os.getpid(), signal.SIGKILL)
        if "log" in ops:
            raise ValueError("no\\nlog")
        return result
"""


def report():
    return json.loads(Path("out.json").read_text())


def workloads(*names):
    return [word for name in names for word in ("--workload", name)]


def test_with_numpy_alone_the_rest_is_reported_and_everything_is_checked(cli, tmp_path, monkeypatch):
    (hidden := tmp_path / "hidden").mkdir()
    (hidden / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    (hidden / "jax.py").write_text("raise RuntimeError('a broken wheel')")
    monkeypatch.setenv("PYTHONPATH", str(hidden), prepend=os.pathsep)
    status, out, err = cli(
        *QUICK, *workloads("cells.add", "step.mlp"), "--json", "out.json", "--plot", "out.PNG"
    )

    assert status == 0
    assert "[2/2] step.mlp" in err
    assert "torch is absent: torch is not installed" in out
    assert "jax is absent: RuntimeError: a broken wheel" in out
    assert "no peer ran step.mlp" in out
    assert Path("out.PNG").read_bytes().startswith(b"\x89PNG")
    add, step = report()["workloads"]
    assert (add["checked_against"], step["checked_against"]) == (["numpy"], ["reference"])
    assert step["peers"]["numpy"]["status"] == "left_out"
    for over, under, holder in (
        (add["backend"], add["peers"]["numpy"], add["peers"]["numpy"]),
        (step["strict"], step["backend"], step["strict"]),
    ):
        first, second = (a / b for a, b in zip(over["seconds"], under["seconds"], strict=True))
        assert holder["ratio"]["median"] == pytest.approx((first + second) / 2)


def test_a_users_backend_is_timed_only_where_it_is_right(cli):
    Path("mine.py").write_text(OWN_BACKEND)
    names = ("chain.backward", "cells.relu", "cells.exp", "cells.log", "cells.tanh", "reduce.sum-all")
    status, out, _ = cli(
        *QUICK, "--backend", "mine:Mine", "--peer", "cpu", *workloads(*names), "--json", "out.json"
    )

    assert status == 1
    assert [row["backend"]["status"] for row in report()["workloads"]] == [
        *("left_out", "wrong", "failed", "failed", "left_out", "timed")
    ]
    assert "is WRONG on cells.relu: its results differ from those of cpu" in out
    assert "FAILED on cells.exp: its process was ended by SIGKILL" in out
    assert "FAILED on cells.log: ValueError: no log" in out
    assert "is left out of cells.tanh: it lacks tanh" in out
    assert "one whole case" in out
    assert "chatter" not in out


@pytest.mark.parametrize("others", [(), ("--peer", "cpu")])
def test_a_wrong_peer_is_reported_and_the_rest_go_on(cli, others):
    Path("mine.py").write_text(OWN_BACKEND)
    peers = ("--peer", "mine:Mine", *others)
    status, out, _ = cli(
        *QUICK, "--backend", "reference", *peers, *workloads("cells.relu"), "--json", "out.json"
    )
    assert status == 0
    assert "mine:Mine is WRONG on cells.relu" in out
    assert report()["workloads"][0]["checked_against"] == ["cpu"]


def test_a_command_is_timed_and_checked_against_the_engine(cli):
    command = shlex.join([sys.executable, "-m", "tapelaws.cli", "serve", "--backend", "reference"])
    status, *_ = cli(
        *QUICK,
        "--command",
        command,
        "--peer",
        "none",
        *workloads("step.gpt"),
        "--json",
        "out.json",
        "--plot",
        "out.svg",
    )
    [row] = report()["workloads"]
    assert (status, row["checked_against"], row["backend"]["peak_bytes"]) == (0, ["cpu"], None)
    assert "<svg" in Path("out.svg").read_text()


@pytest.mark.parametrize(("old_seconds", "expected"), [(1e-11, 1), (1e6, 0)])
def test_a_regression_is_exit_status_1(cli, old_seconds, expected):
    old = json.loads(STORED.read_text())
    for row in old["workloads"]:
        row["backend"]["seconds"] = [old_seconds]
    Path("old.json").write_text(json.dumps(old), encoding="utf-16")
    status, out, _ = cli(*QUICK, "--peer", "none", *workloads("cells.add"), "--compare", "old.json")
    assert (status, out.count("REGRESSION cells.add")) == (expected, expected)


def test_the_list_follows_the_globs_and_the_backend(cli):
    assert (
        cli("bench", "--list", "--workload", "*.square")[1]
        == "matmul.square  [1024 x 1024] @ [1024 x 1024]\n"
    )
    assert "8 layers, width 768, 16 x 512 tokens" in cli("bench", "--list", "--backend", "cuda")[1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--workload step.gtp", "did you mean 'step.gpt'?"),
        ("--workload matmul", "did you mean 'matmul.*'?"),
        ("--peer pytorch", "did you mean 'torch'?"),
        ("--backend cuda --peer jax", "unknown peer 'jax'"),
        ("--backend cpuu", "did you mean 'cpu'?"),
        ("--backend nowhere:thing", "cannot load the backend"),
        ("--backend cpu --command cat", "not both"),
        ("--threads 100000", "more than the cores"),
        ("--rounds 0", "1 or more"),
        ("--json .", "it is a folder"),
        ("--plot kept.json/plot.png", "not a writable folder"),
        ("--plot plot.bmp", "must end in .png"),
        ("--compare missing.json", "cannot read missing.json"),
        ("--compare kept.json", "would be overwritten"),
        ("--compare cut.json", "cut.json: not JSON"),
        ("--compare foreign.json", "not a report of `tapelaws bench"),
        ("--compare later.json", "it has format 2"),
        ("--compare old.json --size small", "size = tiny, and this run has small"),
        ("--compare old.json --workload cells.exp", "none of the chosen workloads"),
    ],
)
def test_bad_input_is_one_line_before_any_work(cli, monkeypatch, arguments, complaint):
    monkeypatch.delattr(measuring.Bench, "measure")
    stored = STORED.read_text()
    later = stored.replace('"format": 1', '"format": 2')
    files = {"kept": stored, "old": stored, "cut": stored[:300], "foreign": '{"format": 1}', "later": later}
    for name, text in files.items():
        Path(f"{name}.json").write_text(text)

    status, out, err = cli(*QUICK, "--json", "kept.json", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert complaint in err
    assert Path("kept.json").read_text() == stored


def test_a_backend_that_can_run_nothing_is_refused(cli):
    status, _, err = cli(
        *QUICK, "--backend", "reference", "--peer", "none", *workloads("*.sgd"), "--json", "out.json"
    )
    assert (status, Path("out.json").exists()) == (2, False)
    assert "can run none of the workloads (optimizer.sgd: it is no sweep)" in err
