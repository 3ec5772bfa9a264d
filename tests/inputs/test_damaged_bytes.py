"""Every reader refuses what is damaged, or reads it. None crashes, and none with a checksum misreads."""

import gzip
import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from inputs.damage import damaged_bytes, damaged_json, feed
from inputs.samples import CASES, SETTINGS, STORED, TAPE, WAIVERS, written
from tapelaws import backends, search
from tapelaws.backends import pipe
from tapelaws.certify.waivers import read_waivers
from tapelaws.cli.sessions import corpus_in
from tapelaws.drivers.gpt import initial_weights
from tapelaws.drivers.shards import write_shard
from tapelaws.formats import extras, fdlo, state_files
from tapelaws.formats.answer_json import encode_hello
from tapelaws.formats.case_json import case_texts, decode_case, encode_result, parse_case
from tapelaws.formats.training_json import read_settings
from tapelaws.model import InvalidState
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.model.training_cases import Settings
from tapelaws.shards import ShardReader
from tapelaws.training.checkpoints import Checkpoint, RunFolder
from tapelaws.training.data import built_in_text

STATES = sorted((STORED / "state-1").glob("*.optim"))


def kind_of(case):
    return case["kind"]


def in_place_of(path, read):
    def replaced(content):
        Path(path).write_bytes(content)
        read()

    return replaced


@pytest.mark.parametrize("case", CASES, ids=kind_of)
def test_cases(case):
    stored = STORED / f"{case['kind']}-1.cases.jsonl"
    others = list(map(json.loads, stored.read_text().splitlines())) if stored.exists() else []
    both = [backends.load("cpu"), backends.load("reference")]

    def run(drawn):
        backend, content = drawn
        for _, text in case_texts(content):
            json.dumps(encode_result(both[backend].run(parse_case(text))), allow_nan=False)

    corrupted = st.sampled_from([case, *others]).flatmap(damaged_json)
    feed(st.tuples(st.sampled_from([0, 1]), corrupted), run, 200 if others else 60)


@pytest.mark.parametrize("part", ["plain", "gzipped", "extras"])
def test_state_files(part):
    def corrupted(path):
        main, more = path.read_bytes(), Path(f"{path}.extras").read_bytes()
        if part == "plain":
            return st.tuples(st.none(), damaged_bytes(main), st.just(b""))
        if part == "gzipped":
            return st.tuples(
                st.just((main, more)), damaged_bytes(gzip.compress(main, mtime=0)), st.just(more)
            )
        return st.tuples(st.just((main, more)), st.just(main), damaged_bytes(more).filter(bool))

    def load(drawn):
        whole, main, more = drawn
        encoded = extras.encode(state_files.load(io.BytesIO(main), io.BytesIO(more)))
        assert whole is None or encoded == whole

    feed(st.sampled_from(STATES).flatmap(corrupted), load, 200)


def test_the_manifest_of_extras_behind_its_checksum():
    main, more = (
        (STORED / "state-1/tree.optim").read_bytes(),
        (STORED / "state-1/tree.optim.extras").read_bytes(),
    )
    with zipfile.ZipFile(io.BytesIO(more)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def load(manifest):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in (members | {extras.MANIFEST: manifest}).items():
                archive.writestr(name, content)
        extras.encode(extras.decode(main, packed.getvalue()))

    feed(damaged_json(json.loads(members[extras.MANIFEST])), load)


def test_legacy_state_files():
    payloads = st.sampled_from([path.read_bytes()[12:] for path in STATES]).flatmap(damaged_bytes)
    feed(st.tuples(payloads, st.sampled_from(fdlo.KINDS)), lambda drawn: fdlo.decode_legacy(*drawn))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_shards(layout):
    write_shard(Path("s"), range(300, 340), layout)
    file = Path({"npy": "s.npy", "megatron": "s.idx"}.get(layout, "s.bin"))
    places = range(12 if layout == "llmc" else min(file.stat().st_size, 80))

    def read(drawn):
        file.write_bytes(drawn[0])
        tokens = sum(batch.num_tokens for batch in ShardReader(".", 3, 1, layout=drawn[1]))
        assert tokens == 20 or layout in ("u16", "u32") or drawn[1] is None

    feed(st.tuples(damaged_bytes(file.read_bytes(), places), st.sampled_from([layout, None])), read)


def test_the_manifest_of_shards():
    shutil.copytree(STORED / "shards-1", "shards")
    manifest = json.loads(Path("shards/shards.json").read_text())
    feed(damaged_json(manifest), in_place_of("shards/shards.json", lambda: list(ShardReader("shards", 1, 1))))


def test_checkpoints():
    settings = Settings(**SETTINGS)
    folder, weights = RunFolder(Path("run"), settings, built_in_text()), initial_weights(settings)
    folder.save(Checkpoint(weights, (b"state", b"extras"), [2.5], (0, 3, 0)))
    files = {path: path.read_bytes() for path in sorted(Path("run").rglob("*.*"))}

    def resume(drawn):
        drawn[0].write_bytes(drawn[1])
        try:
            found = folder.open()
        finally:
            drawn[0].write_bytes(files[drawn[0]])
        assert (found.losses, found.position, found.optimizer_files) == (
            [2.5],
            (0, 3, 0),
            (b"state", b"extras"),
        )
        np.testing.assert_equal(found.weights, weights)

    record = st.tuples(st.just(Path("run/run.json")), damaged_json(json.loads(files[Path("run/run.json")])))
    any_file = st.sampled_from(list(files)).flatmap(
        lambda path: st.tuples(st.just(path), damaged_bytes(files[path]))
    )
    feed(record | any_file, resume, 150)


def test_settings():
    document = {"format": 1, "settings": SETTINGS | {"lr": 0.1, "optimizer": "sgd"}}
    feed(damaged_json(document), in_place_of("s.json", lambda: Settings(**read_settings(Path("s.json")))))


@pytest.mark.parametrize("case", [None, *CASES], ids=lambda case: kind_of(case) if case else "hello")
def test_pipe_replies(case, monkeypatch):
    reference, lines = backends.load("reference"), []

    class Scripted:
        """Stands for the process, since starting one for each reply would take minutes."""

        def __init__(self, command): ...
        def close(self, grace=0): ...
        def said(self):
            return ""

        def ask(self, line, seconds):
            return lines.pop(0)

    def ask(reply):
        lines[:] = [b'{"name": "x", "features": ["tokens"]}', reply] if case else [reply]
        backend = pipe.Pipe("unused")
        backend.run(decode_case(case)) if case else backend.hello()

    monkeypatch.setattr(pipe, "Process", Scripted)
    right = encode_result(reference.run(decode_case(case))) if case else encode_hello(reference.hello())
    feed(damaged_json(right), ask, 50)


@pytest.mark.parametrize("name", ["waivers.toml", "un témoin.json"])
def test_waivers(name):
    written("waivers.toml", WAIVERS), written("un témoin.json", TAPE)
    corrupted = damaged_bytes(WAIVERS.encode()) if name == "waivers.toml" else damaged_json(TAPE)
    feed(corrupted, in_place_of(name, lambda: read_waivers(Path("waivers.toml"))))


@pytest.mark.parametrize("law", ["op.mul", "vjp.mul"])
def test_corpus_records(law):
    def read():
        assert list(corpus_in(Path())) != []

    feed(damaged_json({"law": law, "cause": "any", "case": TAPE}), in_place_of("record.json", read), 60)


class Counting:
    def init_session(self, *_):
        return 0, None

    def step(self, state, index, *_):
        return search.Continue(state + 1, search.TrialResult(score=state, stats={"twice": 2 * state}))

    def serialize_state(self, state):
        return b"%d" % state, 1

    def deserialize_state(self, blob, version):
        return int(blob)


def counted(trials):
    outcome = search.run(Counting(), 0, [], None, folder=".", trials=trials)
    return [(trial.score, trial.stats) for trial in outcome.trials]


def test_search_stores():
    counted(3)
    content = Path("search.sqlite").read_bytes()
    whole = [(n, {"twice": 2 * n}) for n in range(4)]

    def resume():
        assert counted(4) in (whole, whole[:3])  # The latter, if it now seems to have halted.

    places = [at for at, byte in enumerate(content) if byte]
    feed(damaged_bytes(content, places), in_place_of("search.sqlite", resume), 150)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("update trials set result = replace(result, '\"twice\": 2', '\"twice\": 3')", "trial 1 has changed"),
        ("update search set state = x'37'", "state has changed"),
        ("delete from trials where trial_idx = 2", "missing"),
    ],
)
def test_a_change_that_leaves_a_store_well_formed_is_noticed(change, complaint):
    counted(3)
    with closing(sqlite3.connect("search.sqlite", isolation_level=None)) as database:
        database.execute(change)
    with pytest.raises(InvalidState, match=complaint):
        counted(4)
