"""A small, valid input of each kind."""

import json
from pathlib import Path

from support import ROOT
from tapelaws.formats.files import LOCK

STORED = ROOT / "tests/stored"
TENSOR = {"shape": [2], "data": [1.5, 2]}
TAPE = {
    "kind": "tape",
    "nodes": [{"op": "leaf", "value": TENSOR}, {"op": "mul", "args": [0, 0]}, {"op": "sum", "args": [1]}],
    "backward": [{"output": 2}],
}
OPTIMIZER = {
    "kind": "optimizer",
    "rule": "adam",
    "options": {"lr": 0.1},
    "params": [TENSOR],
    "steps": [{"grads": [TENSOR]}],
}
SHARDS = {
    "kind": "shards",
    "tokens": {"a": [1, 2, 3, 4, 5, 6, 7]},
    "layout": "u32",
    "batch_size": 2,
    "seq_length": 2,
    "wrap": True,
    "batches": 2,
}
SETTINGS = {"width": 2, "heads": 1, "layers": 1, "context": 2, "batch_size": 1}
TRAINING = {"kind": "training", "tokens": [1, 2, 3, 4], "steps": 1, "settings": SETTINGS}
SEARCH = {"kind": "search", "scores": [1, None], "stops": [1], "versions": [1, 1], "stats": {"mine": 7}}
CASES = [TAPE, OPTIMIZER, SHARDS, TRAINING, SEARCH]

TINY_RUN = [word for name, value in SETTINGS.items() for word in (f"--{name.replace('_', '-')}", value)]
WAIVERS = '[[waiver]]\nlaw = "op.mul"\n\nreason = "Près de zéro."\nwitness = "un témoin.json"\n'


def written(name, document):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return name


def contents(folder="."):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != LOCK
    }
