"""However a file was saved, it gives the clean file's result."""

import gzip
import json
import os
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from inputs.samples import OPTIMIZER, STORED, TAPE, WAIVERS, written
from support import python
from tapelaws.backends.process import Died, Process
from tapelaws.certify.waivers import read_waivers
from tapelaws.cli.sessions import corpus_in
from tapelaws.drivers.shards import write_shard
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.training_json import read_settings
from tapelaws.shards import ShardReader

SAVINGS = [
    ("utf-8-sig", "\r\n"),
    ("utf-8", "\r"),
    ("utf-16", "\r\n"),
    ("utf-16-le", "\n"),
    ("utf-16-be", "\r\n"),
    ("utf-32", "\n"),
]
FOLDER = Path("mes données")


@pytest.fixture(params=SAVINGS, ids=ascii)
def saved(request):
    def save(name, text):
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / name).write_text(text, request.param[0], newline=request.param[1])
        return FOLDER / name

    return save


def spread(document):
    return f"\n{json.dumps(document, indent=1)}\n\n"


def test_cases(cli, saved):
    tape, optimizer = (cli("run", written("clean.json", case))[1] for case in (TAPE, OPTIMIZER))
    assert cli("run", saved("one.json", spread(TAPE))) == (0, tape, "")
    lines = f"\n{json.dumps(TAPE)}\n \n{json.dumps(OPTIMIZER)}"
    assert cli("run", saved("two.jsonl", lines)) == (0, tape + optimizer, "")


def test_waivers_and_their_witnesses(saved):
    saved("un témoin.json", spread(TAPE))
    [waiver] = read_waivers(saved("waivers.toml", f"\n{WAIVERS}\n"))
    assert (waiver.law.id, waiver.reason, len(waiver.witness.case.nodes)) == ("op.mul", "Près de zéro.", 3)


def test_settings(saved):
    assert read_settings(saved("s.json", spread({"settings": {"lr": 0.5}}))) == {"lr": 0.5}


def test_text_for_shards_keeps_its_blank_lines(cli, saved):
    assert cli("shards", "make", saved("livre.txt", "Été,\n\n雪.\n"), "--out", FOLDER / "à lire")[0] == 0
    assert np.fromfile(FOLDER / "à lire/shard-00000.bin", "<u4").tolist() == list("Été,\n\n雪.\n".encode())


def test_a_carriage_return_inside_a_line_is_text(cli):
    Path("log").write_bytes(b"1%\r2%\r\n")
    cli("shards", "make", "log", "--out", "out")
    assert np.fromfile("out/shard-00000.bin", "<u4").tolist() == list(b"1%\r2%\n")


def test_a_corpus_among_other_files(saved):
    saved("RECORD.JSON", spread({"law": "op.mul", "case": TAPE}))
    (FOLDER / "._RECORD.JSON").write_bytes(b"\0\5\26\7\xff")
    (FOLDER / "old.json").mkdir()
    saved("notes.txt", "mine")
    [case] = corpus_in(FOLDER)["op.mul"]
    assert len(encode_case(case)["nodes"]) == 3


@pytest.mark.parametrize(
    ("text", "times"),
    [
        (f"\ufeff{json.dumps(TAPE)}\n" * 2, 2),
        (f'{{"case":\n{json.dumps(TAPE)}\n}}', 1),
        (json.dumps(TAPE).replace("[2]", "[2.0]").replace('"output": 2', '"output": 2e0'), 1),
    ],
    ids=["files joined with their marks", "a record around a whole line", "whole numbers with a point"],
)
def test_other_ways_to_write_cases(cli, text, times):
    clean = cli("run", written("clean.json", TAPE))[1]
    assert cli("run", written("other.json", text)) == (0, clean * times, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"kind": "tape",\n "nodes": [],\n}', "a comma stands before '}' (line "),
        ('// mine\n{"kind": "tape",\n "nodes": []}', "at '// mine' (line 1, column 1)"),
        (f"[\n{json.dumps(TAPE)},\n{json.dumps(TAPE)}\n]", "one a line"),
        ('{"kind": "tape", "nodes": [], "format": 1.5}', "integer, not 1.5"),
    ],
)
def test_what_is_not_a_case_file_is_told_why(error, text, cause):
    assert cause in error("run", written("case.json", text))


def test_another_encoding_is_refused_and_not_guessed(error):
    Path("old.txt").write_text("café au lait", "cp1252")
    assert "old.txt: not UTF-8 or UTF-16 text (byte 3)" in error("shards", "make", "old.txt", "--out", "out")


def test_a_setting_that_is_given_twice(error):
    settings = written("s.json", '{"settings": {"lr": 1, "lr": 2}}')
    assert "'lr' appears twice" in error("train", "--out", "run", "--settings", settings)


def test_a_waiver_in_single_brackets(error):
    waivers = written("w.toml", WAIVERS.replace("[[waiver]]", "[waiver]"))
    assert "[[waiver]]" in error("certify", "reference", "--waivers", waivers)


@pytest.mark.parametrize("layout", ["u32", "llmc", "npy", "megatron"])
def test_shards_in_capitals_among_stray_files(cli, backend_name, layout):
    FOLDER.mkdir()
    write_shard(FOLDER / "s", range(4), layout)
    for path in list(FOLDER.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    for stray in ("README.txt", "._S.BIN", "._S.NPY", "S.BIN.bak", "shards.json"):
        (FOLDER / stray).write_text("{}")
    for stray in ("old.bin", "old.npy"):
        (FOLDER / stray).mkdir()
    case = {"kind": "shards", "path": str(FOLDER), "layout": layout, "batch_size": 2, "seq_length": 1}
    written("case.json", case | {"wrap": False, "batches": 10**15})
    output = cli("run", "case.json", "--backend", backend_name)[1]
    assert json.loads(output) == {"inputs": [[[0], [2]]], "targets": [[[1], [3]]], "epochs": 0}


def test_a_manifest_outlasts_capitals_and_a_stray_array(cli):
    shutil.copytree(STORED / "shards-1", "shards")
    Path("shards/shard-00000.bin").rename("shards/SHARD-00000.BIN")
    np.save("shards/counts.npy", [1, 2])
    assert "from shards.json" in cli("shards", "info", "shards")[1]
    assert bytes(next(ShardReader("shards", 1, 5)).targets[0].tolist()) == b"tored"


def test_a_pipe_with_the_name_of_a_shard_is_not_waited_for(error):
    os.mkfifo("s.bin")
    assert "not a plain file" in error("shards", "info", ".")


def test_a_gzipped_state_file_under_another_name(cli):
    clean = STORED / "state-1/tree.optim"
    Path("l'état.bak").write_bytes(gzip.compress(clean.read_bytes()))
    shutil.copy(f"{clean}.extras", "l'état.bak.extras")
    assert cli("state", "show", "l'état.bak") == (0, cli("state", "show", clean)[1], "")


def test_what_a_command_says_before_the_first_question_is_kept():
    with closing(Process("echo cannot start >&2")) as process:
        while not process.said():
            time.sleep(0.01)
        with pytest.raises(Died, match="cannot start"):
            process.ask(b"{}", 60)


def test_what_a_backend_prints_is_not_among_the_results(cli, monkeypatch):
    source = """
class Talker:
    def hello(self): return {"name": "talker"}
    def run(self, case): print("debug"); return {"values": [], "grads": []}
"""
    monkeypatch.syspath_prepend(Path.cwd())
    answer = cli("run", written("case.json", TAPE), "--backend", f"{written('talker.py', source)}:Talker")
    assert answer == (0, '{"values": [], "grads": []}\n', "debug\n")


def test_a_path_that_the_locale_cannot_print(tmp_path):
    arguments = ("train", "--steps", 1, "--out", "café")
    run = python("-m", "tapelaws.cli", *arguments, cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert run.returncode == 0, run.stderr
    assert "caf\\xe9" in run.stdout
