"""A backend has a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support import certified, planted, python

pytestmark = pytest.mark.isolated
NEG = {
    "kind": "tape",
    "nodes": [{"op": "leaf", "value": {"shape": [], "data": [1]}}, {"op": "neg", "args": [0]}],
    "backward": [{"output": 1}],
}


@pytest.fixture
def ending(monkeypatch):
    monkeypatch.setattr("tapelaws.checking.shrinking.BUDGET", 1000)  # Each crash costs a new process.
    monkeypatch.setattr("tapelaws.backends.remote.LEAST_PATIENCE_SECONDS", 0.1)
    return lambda how: monkeypatch.setenv("ENDING", how)


@pytest.mark.parametrize(
    ("how", "complaint"),
    [
        ("exit", "it raised SystemExit: 0"),
        ("_exit", "it exited with status 0"),
        pytest.param("segfault", "signal 11", marks=pytest.mark.slow),
        ("abort", "signal 6"),
        ("hang", "no answer in 1 s"),
        ("panic", "it raised Panic: index out of bounds"),
        ("unpicklable", "it raised Unpicklable: no handle"),
    ],
)
def test_any_ending_is_one_finding_and_the_run_goes_on(cli, ending, monkeypatch, how, complaint):
    ending(how)
    if how in ("_exit", "abort", "hang"):  # One crash is enough to show that its variations are survived.
        monkeypatch.setattr(
            "tapelaws.checking.shrinking.Shrinker.traits_needed", lambda *_: frozenset(["neg"])
        )
    status, _, report = certified(cli, "Ends", "op.neg", "op.exp", scale=0.1, more=("--timeout", 1))
    statuses = [law["levels"]["correct"]["status"] for law in report["laws"]]
    assert (status, statuses) == (1, ["failed", "passed"])
    [finding] = report["findings"]
    assert complaint in finding["message"]
    assert finding["case"] == json.loads(Path("failures/op.neg.correct.json").read_text())


@pytest.mark.parametrize("how", ["exit", "panic"])
def test_in_process_an_exit_or_a_panic_is_a_finding_too(cli, ending, how):
    ending(how)
    assert certified(cli, "Ends", "op.neg", scale=0.1)[0] == 1
    assert set(Path("pids").read_text().split()) == {str(os.getpid())}


def test_an_exit_fails_the_run_even_at_a_level_that_is_not_required(cli):
    status, _, report = certified(cli, "ExitsOnARepeat", "op.neg", scale=0.1)
    assert (status, [finding["level"] for finding in report["findings"]]) == (1, ["correct"])


def test_a_crash_is_reported_even_if_the_backend_never_starts_again(cli, ending):
    ending("segfault")
    status, output, report = certified(cli, "NeverStartsAgain", "op.neg", "op.exp", scale=0.1, more=())
    assert (status, ["signal 11" in finding["message"] for finding in report["findings"]]) == (1, [True])
    assert re.search("op.exp was not checked: .*could not be started again: .*the device is locked", output)


def test_run_hunt_and_serve_outlive_a_crash(cli, ending):
    ending("segfault")
    lines = f"{json.dumps(NEG)}\n{json.dumps(NEG).replace('neg', 'exp')}\n"
    Path("cases.jsonl").write_text(lines)
    backend = ("--backend", planted("Ends"))
    served = python("-m", "tapelaws.cli", "serve", *backend, stdin=lines).stdout
    for output in (cli("run", "cases.jsonl", *backend)[1], served):
        assert [next(iter(json.loads(line))) for line in output.splitlines()] == ["refused", "values"]
    status, output, _ = cli("hunt", *backend, "--law", "op.neg", "--trials", 1, "--out", "h")
    assert (status, "signal 11" in output) == (1, True)


def test_a_fork_gets_a_process_of_its_own_and_leaves_the_parents_alone():
    program = f"""
import os
from tapelaws.backends.isolated import Isolated
from tapelaws.formats.case_json import parse_case
backend, case = Isolated("reference", 20), parse_case({json.dumps(NEG)!r})
backend.run(case)
if child := os.fork():
    os.waitpid(child, 0)
print(backend.run(case).grads[0], flush=True)
backend.close()
"""
    run = python("-c", program)
    assert run.stdout == "-1.0\n-1.0\n", run.stderr


def test_the_pytest_plugin_outlives_an_exit(tmp_path):
    options = (f"--tapelaws-backend={planted('Ends')}", "-k", "op.neg or op.exp")
    run = python("-m", "pytest", *options, cwd=tmp_path, ENDING="exit")
    assert (run.returncode, "1 failed, 1 passed" in run.stdout) == (1, True), run.stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_prints_another_folder_and_children_do_no_harm(tmp_path, jobs):
    options = ("--law=op.neg", "--law=op.exp", "--scale", 0.1, "--jobs", jobs, "--json", "r.json")
    run = python("-m", "tapelaws.cli", "certify", planted("Unruly"), *options, cwd=tmp_path)
    assert (run.returncode, "from " in run.stdout, (tmp_path / "r.json").exists()) == (0, False, True)
    assert set(run.stderr.splitlines()) == {"from a child", "from native code"}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGTERM, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 2)])
def test_a_signal_leaves_no_process_behind(tmp_path, number, jobs):
    arguments = ["certify", planted("HangsBesideAChild"), "--law=op.neg", f"--jobs={jobs}"]
    with subprocess.Popen([sys.executable, "-m", "tapelaws.cli", *arguments], cwd=tmp_path) as command:
        wait_for(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
        family = psutil.Process(command.pid).children(recursive=True)
        assert set(map(int, (tmp_path / "pids").read_text().split())) <= {one.pid for one in family}
        command.send_signal(number)
        assert command.wait(60) == (143 if number == signal.SIGTERM else -number)
    wait_for(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize(
    ("source", "complaint"), [("exit(0)", "SystemExit"), ("import os; os.abort()", "signal 6")]
)
def test_an_ending_while_it_loads_is_exit_2(cli, source, complaint):
    Path("mine.py").write_text(source)
    status, output, errors = cli("certify", "mine.py:backend")
    assert (status, output) == (2, "")
    assert "cannot load the backend" in errors
    assert complaint in errors
