"""A full disk, a read-only folder and Ctrl-C each leave earlier results whole."""

import ctypes
import os
import resource
import shutil
import struct
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import pytest

from inputs.samples import STORED, TINY_RUN, contents, written
from tapelaws.model import Refusal
from tapelaws.shards import ShardReader

CHECK = "check --law value.neg --examples 1"
CERTIFY = "certify reference --law op.neg --scale 0.01 --seed 0"
HUNT = "hunt --law value.neg --cases 2 --out out --json out/r.json"
TRAIN = f"train --out out {' '.join(map(str, TINY_RUN))}"
TUNE = "tune --steps 1 --settings s.json --out out"
# For each command: a first run, and a second that writes in the same place.
COMMANDS = {
    "check": (f"{CHECK} --json out/r.json --junit out/r.xml",) * 2,
    "certify": (f"{CERTIFY} --json out/r.json --html out/r.html",) * 2,
    "hunt": (f"{HUNT} --trials 1", f"{HUNT} --trials 2"),
    "train": (f"{TRAIN} --steps 1", f"{TRAIN} --steps 2"),
    "tune": (f"{TUNE} --trials 1", f"{TUNE} --trials 2"),
    "shards make": ("shards make text --out out/a", "shards make text --out out/b"),
    "state migrate": ("state migrate old out/state --kind scaler",) * 2,
}


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with mock.patch.object(sys, "dont_write_bytecode", True):  # Python would keep half of a .pyc file.
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only_folder():
    modes = {path: path.stat().st_mode for path in [Path("out"), *Path("out").rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        with permissions_binding_even_root():
            yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


@contextmanager
def permissions_binding_even_root():
    """This thread gives up CAP_DAC_OVERRIDE for a while."""
    if os.geteuid():
        yield
        return
    libc, header, held = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(held[0] & ~2, *held[1:])) == 0
    try:
        yield
    finally:
        libc.capset(header, held)


def ctrl_c(at_sync=0):
    """As if it were pressed while a file is being written."""
    syncs = count()

    def sync(descriptor):
        if next(syncs) == at_sync:
            raise KeyboardInterrupt

    return mock.patch.object(os, "fsync", sync)


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    written("text", "Some text for shards.")
    written("s.json", {"settings": {"width": 2, "heads": 1, "layers": 0, "context": 64}})
    Path("old").write_bytes(struct.pack("<dq", 4, 1))


@pytest.mark.parametrize("name", COMMANDS)
def test_earlier_results_stay_whole(cli, name):
    if name == "tune":
        pytest.importorskip("optuna")
    first, second = (command.split() for command in COMMANDS[name])
    assert cli(*first)[0] == 0
    before = contents()
    for fault, expected in ((full_disk, 2), (read_only_folder, 2), (ctrl_c, 130)):
        with fault():
            status, _, errors = cli(*second)
        [complaint] = [line for line in errors.splitlines() if line.startswith("tapelaws: ")]
        assert (status, "out" in complaint) == (expected, expected == 2), errors
        assert contents() == before, fault.__name__
    assert cli(*second)[0] == 0


@pytest.mark.parametrize("law", ["shards.*", "training.resume", "search.resume"])
def test_a_full_disk_is_not_blamed_on_the_backend(cli, law):
    with full_disk():
        status, _, errors = cli("check", "--law", law, "--examples", 5, "--seed", 0)
    assert (status, "cannot write temporary files" in errors) == (2, True)


def test_ctrl_c_at_any_moment_of_shards_make_leaves_nothing(cli):
    for moment in count():
        with ctrl_c(moment):
            if cli("shards", "make", "text", "--out", "out", "--shard-tokens", 8)[0] == 0:
                break
        assert contents("out") == {}
    assert moment > 4


def test_what_a_killed_shards_make_leaves_does_not_pass_for_all_the_shards(cli):
    with ctrl_c(at_sync=4), mock.patch("tapelaws.shards.writer.remove"):
        cli("shards", "make", "text", "--out", "out", "--shard-tokens", 8)
    assert Path("out/shard-00000.bin").exists()
    with pytest.raises(Refusal, match="is missing"):
        ShardReader("out", 1, 1, layout="u32")


def test_a_failed_migration_keeps_the_extras_of_the_file_that_it_would_replace(cli):
    shutil.copytree(STORED / "state-1", "out")
    shown = cli("state", "show", "out/tree.optim")
    for fault in (full_disk(), read_only_folder(), ctrl_c(0), ctrl_c(1), ctrl_c(3)):
        with fault:
            assert cli("state", "migrate", "old", "out/tree.optim", "--kind", "scaler")[0] != 0
        assert cli("state", "show", "out/tree.optim") == shown


def test_the_verdict_is_printed_although_a_report_cannot_be_written(cli):
    with full_disk():
        status, output, _ = cli(*CERTIFY.split(), "--json", "r.json")
    assert status == 2
    assert output.splitlines()[-1].startswith("reference is certified correct")
