"""`hunt` and `tune`, alone and on a real Dask cluster."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, python
from tapelaws.search.store import Store
from tapelaws.searchers import rounds

# Its errors lie inside the bounds, and differ from trial to trial.
HUNT = [
    "hunt",
    "--backend",
    "mutant:div_by_reciprocal",
    "--level",
    "correct",
    "--law",
    "op.[dn]*",
    "--law",
    "op.[ms]u?",
    "--cases",
    20,
    "--trials",
    40,
]
TUNE = ["tune", "--trials", 14, "--steps", 6]


def trials_in(path):
    return [trial | {"duration_ms": 0} for trial in json.loads(Path(path).read_text())["trials"]]


def finished(folder, *arguments):
    run = python("-m", "tapelaws.cli", *arguments, "--out", folder, "--json", f"{folder}.json")
    assert run.returncode == 0, run.stderr
    return trials_in(f"{folder}.json")


def started(stack, *arguments):
    process = stack.enter_context(
        subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    )
    stack.callback(process.kill)
    return process


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never happened")


def stored(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder}/search.sqlite?mode=ro", uri=True)) as database,
    ):
        return database.execute("select count(*) from trials").fetchone()[0]
    return 0


@pytest.fixture(scope="module")
def serial_hunt(tmp_path_factory):
    trials = finished(tmp_path_factory.mktemp("serial") / "hunt", *HUNT)
    assert [trial["trial_idx"] for trial in trials] == list(range(40))
    assert len({trial["score"] for trial in trials}) > 20
    return trials


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_and_its_driver_gives_the_serial_trials(serial_hunt, tmp_path):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        record, dask = tmp_path / "scheduler.json", ["-m", "dask"]
        started(
            stack,
            *dask,
            "scheduler",
            "--host",
            "127.0.0.1",
            "--port",
            0,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            record,
        )
        wait_for(lambda: record.exists() and record.read_text().endswith("}"))
        address = json.loads(record.read_text())["address"]
        options = [
            "--host",
            "127.0.0.1",
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
            "--local-directory",
            tmp_path,
        ]
        workers = [started(stack, *dask, "worker", address, *options) for _ in range(2)]
        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        driver = started(
            stack, "-m", "tapelaws.cli", *HUNT, "--out", tmp_path / "hunt", "--scheduler", address
        )
        wait_for(lambda: stored(tmp_path / "hunt") >= 3)
        workers[0].kill()
        wait_for(lambda: stored(tmp_path / "hunt") >= 25)
        driver.kill()
        assert driver.wait() == -signal.SIGKILL
        assert finished(tmp_path / "hunt", *HUNT, "--scheduler", address) == serial_hunt


@pytest.mark.slow
def test_ctrl_c_pauses_a_hunt(serial_hunt, tmp_path):
    code = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); import tapelaws.cli.__main__"
    with ExitStack() as stack:
        driver = started(stack, "-c", code, *HUNT, "--out", tmp_path / "hunt")
        wait_for(lambda: stored(tmp_path / "hunt") >= 5)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(60) == 130
    assert finished(tmp_path / "hunt", *HUNT) == serial_hunt


def test_findings_are_grouped_kept_and_replayed(cli):
    backend = ["--backend", "mutant:fault-7-mul"]
    hunt = ["hunt", *backend, "--out", "h", "--law", "vjp.mul", "--law", "vjp.neg", "--trials", 4]
    status, output, _ = cli(*hunt)
    assert (status, output.count("gradient with mul: in 2 of the trials")) == (1, 1)
    assert cli(*hunt)[:2] == (status, output)
    [kept] = Path("h/corpus").iterdir()
    assert cli("run", kept)[0] == 0
    check = ["check", *backend, "--law", "vjp.mul", "--examples", 1, "--seed", 0]
    assert [cli(*check)[0], cli(*check, "--corpus", "h")[0]] == [0, 1]
    assert "seed 0, not 1" in cli(*hunt, "--seed", 1)[2]


def test_a_certificate_replays_a_finding_that_its_own_cases_miss(cli):
    assert (
        cli(
            "hunt",
            "--backend",
            "mutant:div_by_logarithms",
            "--level",
            "correct",
            "--law",
            "op.div",
            "--out",
            "h",
            "--trials",
            8,
        )[0]
        == 1
    )
    certify = ["certify", "mutant:div_by_logarithms", "--law", "op.div", "--seed", 1, "--scale", 0.01]
    assert [cli(*certify)[0], cli(*certify, "--corpus", "h")[0]] == [0, 1]


@pytest.mark.parametrize(
    "command",
    [
        ["check", "--backend", "mutant:fault-7-mul", "--law", "vjp.m*", "--examples", 30],
        ["certify", "mutant:fault-7-mul", "--law", "op.m[au][xl]"],
    ],
    ids=["check", "certify"],
)
@pytest.mark.slow
def test_jobs_change_nothing_but_the_time(tmp_path, command):
    alone, shared = (
        python("-m", "tapelaws.cli", *command, "--seed", 0, *jobs, cwd=tmp_path)
        for jobs in (["--jobs", 1], ["--jobs", 2])
    )
    assert (alone.returncode, shared.returncode) == (1, 1), shared.stderr
    assert alone.stdout.splitlines()[:-1] == shared.stdout.splitlines()[:-1]


def test_tune_chooses_among_the_optimizers_that_it_is_given(cli):
    pytest.importorskip("optuna")
    briefly = ("tune", "--steps", 2, "--jobs", 1, "--out", "t", "--optimizer", "muon")
    assert cli(*briefly, "--optimizer", "lion", "--trials", 4, "--json", "t.json")[0] == 0
    trials = json.loads(Path("t.json").read_text())["trials"]
    assert {trial["candidate_program"]["optimizer"] for trial in trials} == {"lion", "muon"}
    assert cli(*briefly, "--optimizer", "lion", "--trials", 5)[0] == 0
    assert cli(*briefly, "--trials", 6)[0] == 2


@pytest.mark.slow
def test_tune_resumes_and_shares_its_work_and_train_takes_its_result(cli, tmp_path):
    pytest.importorskip("optuna")
    whole = finished(tmp_path / "whole", *TUNE, "--jobs", 2)
    assert cli("tune", "--trials", 10, "--steps", 6, "--out", "parts")[0] == 0
    status, output, _ = cli(*TUNE, "--out", "parts", "--json", "parts.json")
    assert (status, trials_in("parts.json")) == (0, whole)
    best = min((trial for trial in whole if trial["score"]), key=lambda trial: trial["score"])
    assert Path("parts/trials.png").read_bytes().startswith(b"\x89PNG")
    assert cli(*output.splitlines()[-1].split()[1:])[0] == 0
    assert json.loads(Path("parts/run/run.json").read_text())["settings"] == best["candidate_program"]
    assert (
        np.float32(Path("parts/run/loss.csv").read_text().split(",")[-1])
        == best["stats"]["last_training_loss"]
    )


@pytest.mark.parametrize("lengths", [[3300], [2970, 330]])
def test_no_held_out_token_is_trained_on(tmp_path, lengths):
    from tapelaws.model.training_cases import Settings
    from tapelaws.searchers.tune import split
    from tapelaws.training.data import surveyed

    for number, ids in enumerate(np.split(np.arange(3300), np.cumsum(lengths)[:-1])):
        np.save(tmp_path / f"{number}.npy", ids)
    training, validation = split(surveyed(tmp_path), Settings(vocab_size=3300))
    assert max(batch.targets.max() for batch in training) < 2970 == validation[0].inputs.min()


def test_without_dask_jobs_work_and_a_scheduler_is_refused(tmp_path):
    code = "import sys; sys.modules['distributed'] = None; import tapelaws.cli.__main__"
    runs = [
        python("-c", code, "hunt", "--trials", 1, "--cases", 1, "--out", tmp_path, *sharing)
        for sharing in (["--jobs", 2], ["--scheduler", "tcp://127.0.0.1:1"])
    ]
    assert [run.returncode for run in runs] == [0, 2]
    assert "extra 'search'" in runs[1].stderr


def test_a_hunt_of_every_law_goes_on_after_laws_are_added(cli):
    shutil.copytree(ROOT / "tests/stored/hunt-1-every-law", "h")
    assert cli("hunt", "--out", "h", "--cases", 2, "--trials", 5)[::2] == (0, "")
    assert stored("h") == 5
    assert "(the laws: see --law)" in cli("hunt", "--out", "h", "--cases", 2, "--law", "vjp.*")[2]


@pytest.mark.parametrize(
    ("command", "library"),
    [
        (["hunt", "--law", "vjp.neg", "--cases", 1], "hypothesis"),
        (["tune", "--steps", 1, "--jobs", 1], "optuna"),
    ],
    ids=["hunt", "tune"],
)
def test_a_resume_under_other_versions_warns_and_goes_on(cli, monkeypatch, command, library):
    then = pytest.importorskip(library).__version__
    assert cli(*command, "--out", "s", "--trials", 1)[::2] == (0, "")
    monkeypatch.setattr(rounds, "version", lambda name: "99" if name == library else version(name))
    warning = f"this search began under {library} {then} (now 99), so it may not match an unbroken run\n"
    assert cli(*command, "--out", "s", "--trials", 2)[::2] == (0, warning)
    assert stored("s") == 2


def test_an_interrupted_hunt_has_kept_what_it_found(cli, monkeypatch):
    def interrupting(store, trial, *state):
        if trial.trial_idx == 1:
            raise KeyboardInterrupt
        add(store, trial, *state)

    add = Store.add
    monkeypatch.setattr(Store, "add", interrupting)
    backend = ("--backend", "mutant:dropped_contribution")
    status, _, errors = cli("hunt", *backend, "--law", "backward.chain_rule", "--out", "h")
    [record] = Path("h/corpus").iterdir()
    assert (status, f"kept as {record}" in errors) == (130, True)
    assert "backward.chain_rule" in cli("check", "--law", "vjp.neg", "--examples", 1, "--corpus", "h")[2]


def test_the_report_may_not_replace_the_store(cli):
    assert cli("hunt", "--out", "h", "--trials", 1, "--json", "h/../h/search.sqlite")[0] == 2


def test_a_ctrl_c_that_lands_in_a_finalizer_is_not_lost(tmp_path):
    Path(tmp_path / "mine.py").write_text("""
import signal
from tapelaws.backends import load

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
Interrupted()
backend = load("reference")
""")
    hunt = ("hunt", "--backend", "mine:backend", "--in-process", "--trials", 20, "--out", "h")
    run = python("-m", "tapelaws.cli", *hunt, cwd=tmp_path)
    assert (run.returncode, run.stderr) == (130, "tapelaws: interrupted\n")
