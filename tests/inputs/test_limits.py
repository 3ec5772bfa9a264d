"""What is too large is refused before it is read or allocated."""

import gzip
import io
import json
import resource
import struct
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from inputs.samples import OPTIMIZER, SEARCH, SETTINGS, SHARDS, TAPE, TENSOR, TINY_RUN, TRAINING, written
from support import ROOT
from tapelaws import backends
from tapelaws.formats import state_content, state_files
from tapelaws.formats.case_json import decode_case, encode_result
from tapelaws.formats.kinds import kind_of
from tapelaws.model import FileError, InvalidState, OutOfMemory, limits
from tapelaws.shards import ShardReader

M = 10**6


@pytest.fixture(autouse=True)
def _a_missed_limit_cannot_take_the_machine_down():
    before = resource.getrlimit(resource.RLIMIT_AS)
    if (usage := Path("/proc/self/statm")).exists():
        used = int(usage.read_text().split()[0]) * resource.getpagesize()
        if before[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (used + (8 << 30), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@contextmanager
def peak_memory():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ones(*shape):
    return {"op": "leaf", "value": {"shape": shape, "data": [1] * int(np.prod(shape))}}


def op(name, *args, **fields):
    return {"op": name, "args": args, **fields}


def tape(*nodes, backward=()):
    return {"kind": "tape", "nodes": nodes, "backward": backward}


def sparse(name, size):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return name


LONG = [ones(M, 0), ones(0, M), op("sum", 0, axes=[1], keepdims=True), op("sum", 1, axes=[0], keepdims=True)]
TOO_LARGE = {
    "a product": tape(*LONG, op("matmul", 0, 1)),
    "a broadcast": tape(*LONG, op("add", 2, 3)),
    "a broadcast inside a loss": tape(*LONG, op("mse_loss", 2, 3)),
    "a sum of nothing": tape(ones(M, M, 0), op("sum", 0, axes=[2])),
    "the sums of empty rows": tape(ones(M, M, 0), op("softmax", 0)),
    "doubling": tape(ones(1), *(op("concat", k, k, axis=0) for k in range(40))),
    "many nodes together": tape(*LONG, *[op("neg", 2)] * 1000),
    "a gradient before its sum": tape(
        ones(10**5, 100, 0),
        op("sum", 0, axes=[2], keepdims=True),
        ones(1000, 100, 0),
        op("sum", 2, axes=[2]),
        op("matmul", 3, 1),
        backward=[{"output": 4}],
    ),
    "a try after a refused one": tape(*LONG, backward=[{"try": op("neg", 9)}, {"try": op("add", 2, 3)}]),
    "a tried linear": tape(*LONG, ones(), backward=[{"try": op("linear", 0, 0, 4)}]),
    "before an invalid node": tape(*LONG, op("matmul", 0, 1), op("matmul", 0, 0)),
    "params at every step": OPTIMIZER
    | {"params": [{"shape": [10**5], "hex": "00000000" * 10**5}], "steps": [{"reset": True}] * 3000},
    "wrapping batches": SHARDS | {"batches": 10**12},
    "a wrapping batch": SHARDS | {"batch_size": 10**12},
    "attention": TRAINING | {"settings": SETTINGS | {"context": 50_000}},
    "weights": TRAINING | {"settings": SETTINGS | {"vocab_size": 2**28}},
    "losses": TRAINING | {"steps": 10**12},
    "stats in every trial": SEARCH | {"scores": [1] * 10**4, "stats": {"x" * 200_000: 1}},
}


@pytest.mark.parametrize("case", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_small_case_that_needs_too_much_memory(error, case):
    assert "and the limit is 8 GiB" in error("run", written("case.json", case))


@pytest.mark.parametrize(
    "backend",
    ["--backend=reference", "--backend=cuda-emulated", "--backend=torch", "--command=touch started"],
)
def test_no_backend_is_asked_such_a_case(cli, backend):
    status, output, _ = cli("run", written("case.json", TOO_LARGE["a product"]), backend)
    assert (status, Path("started").exists()) == (2, False)
    assert json.loads(output)["refused"].startswith("OutOfMemory: this case would need about")


@pytest.mark.parametrize(
    "case",
    [
        tape(ones(300, 1), ones(1, 300), op("mul", 0, 1), op("exp", 2), backward=[{"output": 3}]),
        OPTIMIZER | {"params": [ones(3000)["value"]], "steps": [{"reset": True}] * 50},
        SHARDS | {"tokens": {"a": list(range(1000, 2000))}, "seq_length": 99, "batches": 400},
    ],
    ids=lambda case: case["kind"],
)
def test_the_estimate_is_near_what_a_case_takes(case):
    decoded, reference = decode_case(json.loads(json.dumps(case))), backends.load("reference")
    with peak_memory() as peak:
        json.dumps(encode_result(reference.run(decoded))).encode()
        assert 0.5 < peak() / kind_of(decoded).footprint(decoded) < 1.25


def test_a_small_machine_has_a_lower_limit(error, monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 1 << 20)
    assert "this machine has 1 MiB" in error("run", written("case.json", tape(*LONG)))
    assert "this machine has 1 MiB" in error("train", "--out", "run")
    assert "this machine has 1 MiB" in error("shards", "make", sparse("text", M), "--out", "out")
    assert "limit of 512 KiB" in error("run", "text")
    assert not {"run", "out"} & {path.name for path in Path().iterdir()}


def test_large_shards_at_a_path(cli):
    case = {key: value for key, value in SHARDS.items() if key != "tokens"} | {"wrap": False}
    written("few.json", case := case | {"path": sparse("s.bin", 4 << 30)})
    written("all.json", case | {"batches": 10**12})
    assert cli("run", "few.json")[0] == 0
    assert "the limit is 8 GiB" in cli("run", "all.json")[2]
    assert "the limit is 8 GiB" in cli("run", "few.json", "--backend", "reference")[2]
    with pytest.raises(OutOfMemory, match="a batch"):
        ShardReader("s.bin", 10**14, 3, layout="u32", wrap=True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--context", 60_000, "--heads", 2, "--batch-size", 60], "the limit is 1 TiB"),
        (["--layers", 10**7], "at most 10,000 layers"),
    ],
)
def test_settings_that_need_too_much(error, arguments, complaint):
    assert complaint in error("train", "--out", "run", *TINY_RUN, *arguments)


@pytest.mark.parametrize(
    "command", ["run big", "train --out run --settings big", "certify reference --waivers big"]
)
def test_a_document_that_is_too_large(cli, command):
    sparse("big", limits.MAX_DOCUMENT_BYTES + 1)
    status, _, errors = cli(*command.split())
    assert (status, "big: it is larger than the limit" in errors) == (2, True)


def test_an_input_without_end(error, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 1 << 20)
    assert "larger than the limit of 1 MiB" in error("run", "/dev/zero")
    assert "no FDLO header" in error("state", "show", "/dev/zero")
    with Path("/dev/zero").open() as endless:
        monkeypatch.setattr(sys, "stdin", endless)
        assert "standard input: it is larger than the limit" in error("run", "-")


def test_nodes(cli, error, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ENTRIES", 5)
    assert cli("run", written("case.json", tape(*[ones(9)] * 5)))[0] == 0
    assert "nodes: it has 6 entries" in error("run", written("case.json", tape(*[ones(9)] * 6)))


def test_nesting(cli, error):
    def nested(depth):
        step = json.loads('{"try": ' * depth + json.dumps({"grads": [TENSOR]}) + "}" * depth)
        return written("case.json", OPTIMIZER | {"steps": [step]})

    assert cli("run", nested(limits.MAX_DEPTH - 2))[0] == 0
    assert "more than 100 deep" in error("run", nested(limits.MAX_DEPTH))
    assert "not TOML" in error("certify", "reference", "--waivers", written("w", "a = " + "[" * 10**4))


def sgd(elements, legacy=False):
    """The start of a file with one buffer of this many elements, up to the first of them."""
    head = struct.pack("<Id", 1, 0.1) if legacy else b"FDLO" + struct.pack("<IIIdd", 1, 1, 1, 0.1, 0)
    return head + struct.pack("<BIqBQ", 1, 1, elements, 3, 4 * elements)


@pytest.mark.parametrize(
    ("start", "complaint"),
    [
        (b"", "no FDLO header"),
        (sgd(2), "trailing bytes"),
        (sgd(2**40), "declares 4 TiB or more"),
        (b"FDLO" + struct.pack("<IIIdd", 1, 1, 2**31, 0.1, 0), "2147483648 parameters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gzip_is_not_unpacked_beyond_what_the_state_declares(error, start, complaint):
    Path("bomb").write_bytes(gzip.compress(start) + gzip.compress(bytes(1 << 20)) * 1024)
    with peak_memory() as peak:
        assert complaint in error("state", "show", "bomb")
        assert "bomb: " in error("state", "migrate", "bomb", "new", "--kind", "sgd")
        assert peak() < 4 * state_content.FIRST_BYTES


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_state_is_read_whole_wherever_the_first_read_ends(monkeypatch, pack):
    rest = np.arange(9, dtype="<f4").tobytes() + bytes(4)
    Path("old").write_bytes(pack(sgd(9, legacy=True) + rest))
    for first in range(4, len(sgd(9) + rest) + 2):
        monkeypatch.setattr(state_content, "FIRST_BYTES", first)
        assert state_files.load(io.BytesIO(pack(sgd(9) + rest))).kept[0].buffers[0][8] == 8
        assert state_files.migrate(Path("old"), Path("/dev/null"), "sgd").kept[0].buffers[0][8] == 8
        with pytest.raises(InvalidState, match="trailing"):
            state_files.load(io.BytesIO(pack(sgd(9) + rest + b"x")))


def test_extras_that_are_too_large():
    Path("s").write_bytes(sgd(0) + bytes(4))
    sparse("s.extras", limits.MAX_BULK_BYTES + 1)
    with pytest.raises(FileError, match=r"s\.extras: it is larger than the limit"):
        state_files.load("s")


def test_lines_to_and_from_a_command(cli, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 200)
    hello = """read x; echo '{"name": "x"}'"""
    endless = cli("run", written("case.json", tape()), "--command", f"{hello}; cat /dev/zero")
    assert "its answer is longer than the limit of 200 bytes" in endless[2]
    unsent = cli("run", written("case.json", tape(ones(20))), "--command", f"{hello}; cat > heard")
    assert "the case is longer than the limit of 200 bytes" in unsent[2]
    assert Path("heard").read_text() == ""


def test_serve_refuses_a_long_request_or_answer_and_goes_on(cli, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 200)
    lines = [json.dumps(TAPE) * 9, json.dumps(tape(ones(20))), json.dumps(tape()).ljust(200)]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    assert list(map(json.loads, cli("serve")[1].splitlines())) == [
        {"refused": "InvalidCase: the request is longer than the limit of 200 bytes"},
        {"refused": "InvalidCase: the answer is longer than the limit of 200 bytes"},
        {"values": [], "grads": []},
    ]


def test_the_docs_state_each_limit():
    page = (ROOT / "docs/formats.md").read_text()
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            in_bytes = name.endswith(("BYTES", "MEMORY"))
            spellings = (
                [limits.in_units(limit)] if in_bytes else [f"{limit:,}", f"2^{limit.bit_length() - 1}"]
            )
            assert any(f"| {spelling} |" in page for spelling in spellings), name
