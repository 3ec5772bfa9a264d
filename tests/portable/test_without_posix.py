"""What must work on Windows, and wherever the engine is not built. Elsewhere, both are feigned."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import oslex
import psutil
import pytest

HERE = Path(__file__).parent
TINY = f"{HERE.parent.parent / 'examples' / 'tiny_autodiff.py'}:backend"
BRIEFLY = ("--scale", 0.1, "--size", "small", "--seed", 0)
NEG = {
    "kind": "tape",
    "nodes": [{"op": "leaf", "value": {"shape": [], "data": [1]}}, {"op": "neg", "args": [0]}],
    "backward": [{"output": 1}],
}
HANGS = """
import os, subprocess, sys, time
class Backend:
    def hello(self): return {"name": "hangs", "ops": ["leaf", "neg"]}
    def run(self, case):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open("pids.new", "w").write(f"{os.getpid()} {child.pid}")
        os.replace("pids.new", "pids")
        time.sleep(600)
"""


@pytest.fixture(autouse=True)
def _as_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if os.name != "nt":
        monkeypatch.setenv("PYTHONPATH", str(HERE / "as_on_windows"), prepend=os.pathsep)
    Path("neg.json").write_text(json.dumps(NEG))
    Path("hangs.py").write_text(HANGS)


def python(*arguments):
    run = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    return run.returncode, run.stdout, run.stderr


def tapelaws(*arguments):
    return python("-m", "tapelaws.cli", *arguments)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def have_ended():
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(is_alive(int(pid)) for pid in Path("pids").read_text().split())


def test_tapelaws_sees_no_posix():
    code = "__name__ = 'tapelaws.x'; import os; print(hasattr(os, 'killpg')); import fcntl"
    _, output, errors = python("-c", code)
    assert (output, "No module named 'fcntl'" in errors) == ("False\n", True)


@pytest.mark.parametrize("command", [["check"], ["train", "--out", "run"], ["bench"]], ids=lambda one: one[0])
def test_a_command_says_in_one_line_what_it_needs(command):
    status, output, errors = tapelaws(*command)
    assert (status, output, errors.count("\n")) == (2, "", 1), errors
    assert "Linux or macOS" in errors


def test_importing_the_engine_is_an_import_error():
    code = "try: import tapelaws.engine\nexcept ImportError as error: print(error)"
    assert "installed without it" in python("-c", code)[1]


def test_run_uses_the_reference_and_says_so():
    status, output, errors = tapelaws("run", "neg.json")
    assert (status, json.loads(output)["grads"][0]["hex"]) == (0, "bf800000"), errors
    assert "reference" in errors
    assert tapelaws("run", "neg.json", "--backend", "cpu")[0] == 2


def test_certify_passes_in_two_jobs():
    status, output, errors = tapelaws("certify", TINY, "--law=op.add", "--law=op.mul", "--jobs=2", *BRIEFLY)
    assert (status, errors) == (0, ""), output


def test_a_fault_is_found_replayed_waived_and_shown():
    certify = ("certify", "mutant:fault-7-mul", "--law=op.mul", "--dtype=float32", *BRIEFLY, "--scale", 0.3)
    reports = ("--json=r.json", "--junit=r.xml", "--html=r.html", "--failures=it's & here")
    status, output, errors = tapelaws(*certify, *reports, "--write-waivers=known/waivers.toml")
    assert (status, ElementTree.parse("r.xml").getroot().get("failures")) == (1, "1"), errors
    replay = next(line for line in output.splitlines() if "replay: " in line).partition("replay: tapelaws")[2]
    command = f"{oslex.quote(sys.executable)} -m tapelaws.cli {replay} --judge op.mul.correct"
    assert b"is not correct" in subprocess.run(command, shell=True, capture_output=True).stdout
    assert "\\" not in Path("known/waivers.toml").read_text(), "it could not be read on Linux"
    assert tapelaws(*certify, "--waivers=known/waivers.toml")[0] == 0
    assert tapelaws("scoreboard", "r.json", "--html=board.html")[0] == 0


def test_a_program_on_the_pipe():
    serve = oslex.join([sys.executable, "-m", "tapelaws.cli", "serve", "--backend", TINY, "--in-process"])
    status, output, errors = tapelaws("certify", "--command", serve, "--timeout=60", "--law=op.add", *BRIEFLY)
    assert (status, errors) == (0, ""), output


def test_an_exit_is_reported_with_its_last_words():
    Path("exits.py").write_text(
        HANGS.replace("time.sleep(600)\n", "print('last words', flush=True); os._exit(3)\n")
    )
    status, output, _ = tapelaws("run", "neg.json", "--backend=exits:Backend")
    if os.name != "nt":  # Only there is an orphan still known by its parent.
        psutil.Process(int(Path("pids").read_text().split()[1])).kill()
    assert (status, "exited with status 3" in output, "last words" in output) == (2, True, True)
    wait_for(have_ended)


def test_a_hang_ends_the_backend_and_its_child():
    status, output, _ = tapelaws("run", "neg.json", "--backend=hangs:Backend", "--timeout=2")
    assert (status, "no answer in 2 s" in output) == (2, True)
    wait_for(have_ended)


def test_nothing_outlives_a_command_that_is_killed():
    with subprocess.Popen(
        [sys.executable, "-m", "tapelaws.cli", "run", "neg.json", "--backend=hangs:Backend"]
    ) as run:
        wait_for(Path("pids").exists)
        run.kill()
    wait_for(have_ended)


def test_export():
    assert tapelaws("export", "--out=vectors", "--law=op.neg", *BRIEFLY)[0] == 0
    assert tapelaws("run", "vectors/op.neg.jsonl", "--backend=reference")[0] == 0


def test_a_search_holds_its_folder():
    hunt = ("hunt", "--backend=reference", "--law=vjp.neg", "--trials=1", "--cases=2", "--out=h")
    assert tapelaws(*hunt)[0] == 0
    from tapelaws.formats.files import holding

    with holding(Path("h")):
        assert "another run is using" in tapelaws(*hunt)[2]


def test_assert_correct():
    pytest.importorskip("torch")
    code = """
import torch
from tapelaws.testing import assert_correct
x = torch.randn(3, 5, requires_grad=True)
print(assert_correct(torch.square, lambda x: x * x, x, effort=0.2))
assert_correct(lambda x: x * x.detach(), lambda x: x * x, x, effort=0.2)
"""
    _, output, errors = python("-c", code)
    assert ("is correct" in output, "is wrong in the gradient" in errors) == (True, True), errors
