import json
import os
import random
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, output_of, python
from tapelaws import model
from tapelaws.drivers.shards import write_shard
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.shards import LMBatch, Position, ShardReader, reader

TEXT = "Naïve tokens, one for each byte of this text.\nAnd a second line, to have enough of them.\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def all_tokens(path, **settings):
    return [
        token for batch in ShardReader(path, 7, 1, **settings) for token in np.hstack(batch).ravel().tolist()
    ]


def test_a_case_reads_a_folder(cli, backend_name):
    Path("dir").mkdir()
    np.arange(8, dtype="<u4").tofile("dir/A.BIN")
    Path("dir/notes.txt").touch(), Path("dir/._A.BIN").write_bytes(b"x")
    case = {"kind": "shards", "path": "dir", "layout": "u32", "batch_size": 1, "seq_length": 1, "wrap": True}
    Path("case").write_text(json.dumps(case | {"batches": 6, "reload_after": 2}))
    assert json.loads(cli("run", "case", "--backend", backend_name)[1]) == {
        "inputs": [[[0]], [[2]], [[4]], [[6]], [[0]], [[2]]],
        "targets": [[[1]], [[3]], [[5]], [[7]], [[1]], [[3]]],
        "epochs": 1,
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("vocab_size", [256, 50257, 128256])
def test_each_layout_is_recognised(cli, layout, vocab_size):
    tokens = (
        np.random.default_rng(0)
        .integers(min(vocab_size, 2**16) if layout == "u16" else vocab_size, size=400)
        .tolist()
    )
    write_shard(Path("s"), tokens, layout)
    assert all_tokens(".") == all_tokens("s.npy" if layout == "npy" else "s.bin") == tokens
    assert f"tokens: 400\nlayout: {layout} (" in cli("shards", "info", ".")[1]


@pytest.mark.parametrize(
    ("layout", "tokens"), [("u32", [1, 70000]), ("u16", [0, 1, 2, 3] * 50), ("u32", [0] * 99 + [1])]
)
def test_a_width_that_cannot_be_told_is_not_guessed(layout, tokens):
    write_shard(Path("s"), tokens, layout)
    with pytest.raises(model.InvalidShard, match=r"u16 or u32.*--layout"):
        all_tokens(".")
    assert all_tokens(".", layout=layout) == tokens


@pytest.mark.parametrize(
    ("files", "settings", "cause"),
    [
        ({}, {}, "holds no .bin or .npy shard"),
        ({"a.bin": bytes(6)}, {"layout": "u32"}, "a.bin: its 6 bytes are no whole number of u32"),
        (
            {"a.bin": np.arange(100, 200, dtype="<u4").tobytes()[:-2]},
            {},
            "a.bin: its 398 bytes are no whole number of u32",
        ),
        ({"a.bin": bytes(7)}, {"layout": "u16"}, "no whole number"),
        ({"a.bin": b""}, {}, "holds no tokens"),
        ({"a.bin": (np.arange(100, dtype="<u4") % 28).tobytes()[:-2]}, {}, "cannot tell"),
        ({"a.bin": np.arange(100, 200, dtype="<i8").tobytes()}, {}, "cannot tell"),
        ({"a.bin": np.array([500, -100] * 50, "<i4").tobytes()}, {}, "cannot tell"),
        (
            {"a.bin": np.arange(9000, dtype="<u2").tobytes(), "b.bin": np.arange(100, dtype="<u4").tobytes()},
            {},
            "a.bin looks like u16 and .*b.bin like u32",
        ),
        ({"a.bin": struct.pack("<i1020x", 20240326)}, {"layout": "u32"}, "a model of llm.c"),
        ({"a.bin": bytes(4)}, {"layout": "u32"}, "window of 2 tokens; the longest has 1"),
        (
            {"a.bin": struct.pack("<4I", 1, 2, 3, 9)},
            {"layout": "u32", "vocab_size": 9},
            "a.bin: token 3 is 9",
        ),
        ({"a.bin": struct.pack("<i1020x", 20240328)}, {}, "a tokenizer of llm.c"),
        ({"a.bin": struct.pack("<3i1016x", 20240520, 1, 3)}, {}, "declares 3 tokens"),
        ({"a.bin": struct.pack("<3i1016x", 20240520, 1, 2)}, {"layout": "u16"}, "header of the layout llmc"),
        ({"a.bin": bytes(8)}, {"layout": "megatron"}, "cannot read .*a.idx"),
        ({"a.bin": bytes(8), "b.npy": b""}, {}, "both .bin and .npy"),
        ({"a.bin": bytes(8), "b.bin": None}, {"layout": "u32"}, "cannot read .*b.bin"),
    ],
)
def test_an_error_names_the_file_and_the_cause(files, settings, cause):
    for name, content in files.items():
        Path(name).symlink_to("gone") if content is None else Path(name).write_bytes(content)
    with pytest.raises(model.Refusal, match=cause):
        all_tokens(".", **settings)


def test_a_missing_folder_and_a_negative_id():
    with pytest.raises(model.FileError, match=r"cannot read .*nowhere"):
        all_tokens("nowhere")
    np.save("a.npy", np.array([1, 2, 3, -1]))
    shards = ShardReader(".", 3, 1)
    with pytest.raises(model.InvalidShard, match="token 3 is -1"):
        next(shards)
    assert shards.position == Position()


@pytest.mark.parametrize("layout", ["llmc", "npy", "megatron"])
def test_a_damaged_header_is_refused_or_read(layout):
    rng, refused = random.Random(0), 0
    for _ in range(200):
        write_shard(Path("s"), range(20), layout)
        file = Path({"llmc": "s.bin", "npy": "s.npy", "megatron": "s.idx"}[layout])
        content, at = bytearray(file.read_bytes()), rng.randrange(12 if layout == "llmc" else 66)
        content[at : rng.choice((at + 1, None))] = rng.randbytes(1)
        file.write_bytes(content)
        try:
            assert len(all_tokens(".", layout=layout)) == 20
        except model.InvalidShard:
            refused += 1
    assert refused > 100


def test_batches_are_the_same_across_the_edges_of_the_reads(monkeypatch):
    monkeypatch.setattr(reader, "READ_BYTES", 100)
    write_shard(Path("s"), range(9000), "llmc")
    assert all_tokens(".") == list(range(9000))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("length", "cause"), [(2, "become shorter"), (9000, "been modified")])
def test_a_shard_that_is_rewritten_while_it_is_read_is_named(monkeypatch, layout, length, cause):
    monkeypatch.setattr(reader, "READ_BYTES", 1000)
    write_shard(Path("s"), range(9000), layout)
    file = Path("s.npy" if layout == "npy" else "s.bin")
    os.utime(file, (0, 0))  # Or both writes might fall in one tick of the clock.
    shards = ShardReader(file, 5, 1, layout=layout)
    seen = np.hstack(next(shards)).ravel().tolist()
    write_shard(Path("s"), [7] * length, layout)
    with pytest.raises(model.InvalidShard, match=f"{file} has {cause}"):
        seen.extend(token for batch in shards for token in np.hstack(batch).ravel().tolist())
    assert seen == list(range(shards.position.token))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_shard_past_4_gib_is_read_in_constant_memory():
    with Path("large.bin").open("wb") as file:
        file.seek(2**32)
        file.write(struct.pack("<4I", 5, 6, 7, 8))
    code = """
import re
from itertools import islice
from tapelaws.shards import ShardReader
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
shards, before = ShardReader("large.bin", 2**14, 3, layout="u32"), peak()
shards.seek((0, 2**30 - 2**27, 0))
for batch in shards:
    pass
print(batch.targets.tolist(), tuple(shards.position), peak() - before < 64 * 1024)
"""
    assert output_of(code) == f"[[6, 7, 8]] (0, {2**30 + 4}, 0) True"


def test_from_sequences():
    batch = LMBatch.from_sequences([[5, 6, 7, 8], [9, 10], [11]], pad_id=0, eos_id=2)
    assert batch.inputs.tolist() == [[5, 6, 7], [9, 0, 0], [0, 0, 0]]
    assert batch.targets.tolist() == [[6, 7, 8], [10, 2, 0], [2, 0, 0]]
    assert (batch.batch_size, batch.seq_len, batch.num_tokens) == (3, 3, 9)
    assert LMBatch.from_sequences([], 0, 2).inputs.shape == (0, 0)
    with pytest.raises(model.InvalidArgument):
        LMBatch.from_sequences([[1, 2], []], 0, 2)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32", "\n")]
)
def test_make_writes_a_token_for_each_byte(cli, encoding, newline):
    Path("a téxt").write_text(TEXT, encoding, newline=newline)
    status, output, _ = cli("shards", "make", "a téxt", "a téxt", "--out", "out", "--shard-tokens", 100)
    assert (status, output.splitlines()[:3]) == (
        0,
        ["shards: 2", "tokens: 180", "layout: u32 (from shards.json)"],
    )
    assert np.fromfile("out/shard-00000.bin", "<u4").tolist() == list((TEXT * 2).encode()[:100])
    assert bytes(all_tokens("out")) == (TEXT * 2).encode()


def test_make_overwrites_nothing_and_leaves_nothing_when_it_fails(cli):
    Path("text").write_text("ab")
    assert cli("shards", "make", "text", "missing", "--out", "out")[0] == 2
    assert not Path("out").exists()
    assert cli("shards", "make", "text", "--out", "out")[0] == 0
    assert cli("shards", "make", "text", "--out", "out")[0] == 0
    for other, differing in [("ba", "shard-00000.bin"), ("abc", "shards.json")]:
        Path("text").write_text(other)
        status, _, error = cli("shards", "make", "text", "--out", "out")
        assert (status, f"already holds {differing}" in error, all_tokens("out")) == (2, True, [97, 98])


def test_make_finishes_what_a_killed_run_began_and_touches_nothing_else(cli):
    Path("text").write_text(TEXT)
    make = ("shards", "make", "text", "--out", "out", "--shard-tokens", 30)
    dying = """
import os, sys
def die(event, arguments):
    if event == "os.rename" and os.path.exists("out/shard-00000.bin"):
        os._exit(9)
sys.addaudithook(die)
import tapelaws.cli.__main__
"""
    assert python("-c", dying, *make).returncode == 9
    assert "'shard-00001.bin' with 30 tokens, but it is missing" in cli("shards", "info", "out")[2]
    Path("out/shard-00002.bin").write_bytes(b"mine")
    assert "already holds shard-00002.bin" in cli(*make)[2]
    Path("out/shard-00002.bin").rename(mine := Path("out/.0123456789abcdef.tmp"))
    assert cli(*make)[0] == 0
    assert (bytes(all_tokens("out")), mine.read_bytes()) == (TEXT.encode(), b"mine")
    assert list(Path("out").glob("*.tmp")) == [mine]


def test_what_is_known_of_the_shards_is_held_against_them(cli):
    Path("text").write_text(TEXT)
    cli("shards", "make", "text", "--out", "out", "--shard-tokens", 40)
    assert "says that the layout is u32" in cli("shards", "info", "out", "--layout", "u16")[2]
    Path("out/shard-00002.bin").write_bytes(bytes(4))
    assert "10 tokens, but it has 1" in cli("shards", "info", "out")[2]
    Path("out/shard-00001.bin").unlink()
    assert "but it is missing" in cli("shards", "info", "out")[2]
    assert len(all_tokens("out/shard-00000.bin")) == 40
    write_shard(Path("m"), range(8), "megatron")
    assert "layout megatron, and not u32" in cli("shards", "info", "m.bin", "--layout", "u32")[2]


@pytest.mark.parametrize("path", ["", "a\0b", "missing", "s.bin"])
def test_every_backend_refuses_a_bad_path_or_layout(cli, backend_name, path):
    write_shard(Path("s"), range(8), "llmc")
    case = {"kind": "shards", "path": path, "layout": "u32", "batch_size": 1, "seq_length": 1}
    Path("case").write_text(json.dumps(case | {"wrap": False, "batches": 1}))
    status, output, _ = cli("run", "case", "--backend", backend_name)
    assert (status, list(json.loads(output))) == (2, ["refused"])


def test_make_with_a_tokenizer(cli):
    pytest.importorskip("tokenizers")
    settings = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "one": 1, "two": 70000}, "unk_token": "?"},
    }
    Path("tokenizer.json").write_text(json.dumps(settings))
    Path("text").write_text("one two three one")
    assert "70001 ids" in cli("shards", "make", "text", "--out", "out", "--tokenizer", "tokenizer.json")[1]
    assert all_tokens("out") == [1, 70000, 0, 1]


def test_shards_stored_with_format_1_still_read():
    assert bytes(all_tokens(ROOT / "tests/stored/shards-1")) == b"stored"
