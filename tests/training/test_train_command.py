"""`tapelaws train` as a user runs it."""

import errno
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support import ROOT, python
from tapelaws.formats.files import holding
from tapelaws.model import FileError
from tapelaws.training import checkpoints

TINY = ["--width", 8, "--heads", 2, "--layers", 1, "--context", 6, "--batch-size", 3, "--warmup-steps", 2]


@pytest.fixture
def train(cli):
    """Gives the digest and the error output of a tiny run that must succeed."""

    def run(*arguments, out="run"):
        status, output, errors = cli("train", "--out", out, *TINY, *arguments)
        assert status == 0, errors
        return re.fullmatch("digest ([0-9a-f]{64})", output.splitlines()[-1])[1], errors

    return run


@pytest.fixture
def error(cli, tmp_path):
    """Gives the message of a tiny run that must be refused, and must change no file."""

    def run(*arguments):
        before = contents(tmp_path)
        status, output, errors = cli("train", "--out", "run", *TINY, *arguments)
        assert (status, output, errors.count("\n")) == (2, "", 1)
        assert contents(tmp_path) == before
        return errors

    return run


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def started(*arguments):
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    code = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); import tapelaws.cli.__main__"
    command = [sys.executable, "-c", code, "train", *map(str, [*TINY, *arguments])]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    return process, process.stderr.readline() + process.stderr.readline()


def test_the_default_run_has_the_digest_in_the_readme(cli, tmp_path):
    status, output, errors = cli("train", "--out", "run")
    assert status == 0
    assert output.splitlines()[-1] in (ROOT / "README.md").read_text()
    assert re.search(r"step 1000 of 1000: loss [\d.]+, [\d,]+ tokens/s", errors)
    assert (tmp_path / "run/loss.png").read_bytes().startswith(b"\x89PNG")
    assert " the" in (tmp_path / "run/sample.txt").read_text()
    assert np.loadtxt("run/loss.csv", delimiter=",", skiprows=1).shape == (1000, 2)
    assert safetensors.numpy.load_file("run/step-00001000/weights.safetensors")["tokens"].shape == (256, 64)
    assert "AdamW" in cli("state", "show", "run/step-00001000/optimizer.optim")[1]


def test_37_steps_and_then_120_equal_120(train, tmp_path):
    whole, _ = train("--steps", 120, out="whole")
    assert train("--steps", 37)[0] != whole
    digest, errors = train("--steps", 120, "--checkpoint-every", 7)
    assert "resuming from step 37" in errors
    assert digest == train("--steps", 120)[0] == whole
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


def test_a_run_may_change_its_backend(train, tmp_path):
    for steps, backend in enumerate(["reference", "cuda-emulated", "cpu", "reference"], 1):
        train("--steps", steps, "--backend", backend)
    train("--steps", 4, out="whole")
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


@pytest.mark.slow
def test_threads_and_vector_paths_change_nothing(tmp_path, cli, monkeypatch):
    def digest(out, *arguments, **environment):
        brief = (
            "from tapelaws.training import outputs; outputs.SAMPLE_TOKENS = 1; outputs._plot = lambda _: b''"
        )
        command = [
            "-c",
            f"{brief}; import tapelaws.cli.__main__",
            "train",
            "--out",
            tmp_path / out,
            "--steps",
            3,
            *arguments,
        ]
        return python(*command, **environment).stdout.splitlines()[-1]

    digests = {
        digest(f"{isa}{threads}", TAPELAWS_ISA=isa, TAPELAWS_THREADS=threads)
        for isa in ("portable", "avx2", "avx512")
        for threads in "12"
    }
    monkeypatch.setattr("tapelaws.training.outputs.SAMPLE_TOKENS", 1)  # It is no part of the digest.
    assert digests == {cli("train", "--out", "r", "--steps", 3, "--backend", "reference")[1].splitlines()[-1]}


def test_kill_9_at_random_moments_changes_nothing(train, tmp_path):
    rng, resumed = random.Random(0), set()
    for _ in range(8):
        process, said = started("--out", "run", "--steps", 10**6, "--checkpoint-every", 1)
        with process:
            time.sleep(rng.uniform(0.02, 0.15))
            process.kill()
        assert process.returncode == -signal.SIGKILL, said
        resumed.update(map(int, re.findall(r"resuming from step (\d+)", said)))
    assert len(resumed) > 1
    steps = json.loads(Path("run/run.json").read_text())["checkpoint"]["step"] + 3
    assert train("--steps", steps)[0] == train("--steps", steps, out="whole")[0]
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


@pytest.mark.parametrize("failing_write", range(len(checkpoints.FILES) + 1))
def test_a_checkpoint_commits_as_a_whole(train, cli, monkeypatch, failing_write):
    train("--steps", 2)
    write, writes = checkpoints.write_atomically, iter(range(99))

    def write_until_full(path, content):
        if next(writes) == failing_write:
            raise FileError("the disk is full")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_atomically", write_until_full)
        assert cli("train", "--out", "run", *TINY, "--steps", 4)[0] == 2
    digest, errors = train("--steps", 5)
    assert "resuming from step 2" in errors
    assert digest == train("--steps", 5, out="whole")[0]
    assert [path.name for path in Path("run").glob("step-*")] == ["step-00000005"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_keeps_the_steps_so_far(train, number, status):
    process, _ = started("--out", "run", "--steps", 10**6, "--checkpoint-every", 10**6)
    with process:
        process.send_signal(number)
        assert process.wait(60) == status
    steps = json.loads(Path("run/run.json").read_text())["checkpoint"]["step"] + 1
    assert train("--steps", steps)[0] == train("--steps", steps, out="whole")[0]


def test_other_settings_or_data_are_refused_by_name(train, error):
    ids = np.arange(500, dtype=np.uint16) % 50
    np.save("a.npy", ids)
    train("a.npy", "--steps", 2)
    assert "--seed 0, not 1; --lr 0.003, not 0.1" in error("a.npy", "--seed", 1, "--lr", 0.1)
    assert "other data (500 tokens from a.npy" in error()
    assert "already at step 2" in error("a.npy", "--steps", 1)
    ids.astype("<u4").tofile("same.bin")
    ids[-1] += 1
    np.save("a.npy", ids)
    assert "other data" in error("a.npy")
    assert "resuming from step 2" in train("same.bin", "--layout", "u32", "--steps", 3)[1]


@pytest.mark.parametrize("name", ["../run.json", *checkpoints.FILES])
def test_a_damaged_checkpoint_is_refused(train, error, name):
    train("--steps", 2)
    path = Path("run/step-00000002", name)
    content = path.read_bytes()
    for damaged in (b"", content[:-9], content.replace(b"0", b"1", 1), content[::-1]):
        path.write_bytes(damaged)
        assert path.name in error("--steps", 3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--heads", 3], "3 heads"),
        (["--lr", "nan"], "lr"),
        (["--seed", -1], "seed"),
        (["--width", 10**6], "2^31 weights"),
        (["--vocab-size", 100], "outside a vocabulary of 100"),
        (["--context", 10**5], "one window"),
        (["--layout", "u16"], "SHARDS"),
        (["--batch-size", 10**12], "2^22 tokens"),
        (["--schedule-steps", 1], "warm-up of 2"),
        (["--out", ""], "empty name"),
        (["nowhere"], "nowhere"),
    ],
)
def test_bad_arguments(error, arguments, complaint):
    assert complaint in error(*arguments)


def test_a_folder_that_is_not_ours_is_left_alone(error):
    Path("run").mkdir()
    with holding(Path("run")):
        assert "another run" in error()
    Path("run/sample.txt").write_text("mine")
    assert "sample.txt" in error()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP])
def test_a_file_system_without_locks_is_still_written_to(cli, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert cli("train", "--out", "run", *TINY)[0] == 0


def test_divergence_is_an_error(cli):
    status, output, errors = cli("train", "--out", "run", *TINY, "--lr", 1e30)
    assert (status, output) == (2, "")
    assert "diverged at step" in errors
    assert cli("train", "--out", "run", *TINY, "--steps", 1)[0] == 0


def test_the_sample_is_ids_where_the_tokenizer_is_unknown(train):
    np.save("a.npy", np.arange(100))
    train("a.npy", "--steps", 1)
    assert max(map(int, Path("run/sample.txt").read_text().split())) < 256


def test_a_stored_run_of_format_1_goes_on(train):
    shutil.copytree(ROOT / "tests/stored/run-1", "run")
    digest, errors = train("--steps", 5, "--width", 2)
    assert "resuming from step 3" in errors
    assert digest == train("--steps", 5, "--width", 2, out="whole")[0]
