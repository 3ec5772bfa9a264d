"""A misspelt name is an error that suggests the right one."""

import json
import shlex

import pytest

from inputs.samples import CASES, OPTIMIZER, SHARDS, STORED, TAPE, TRAINING, WAIVERS, written
from tapelaws.formats.case_json import decode_case
from tapelaws.model import Refusal

FREE_NAMES = {"a", "mine"}


def misspelt(value):
    """Each document that has one key or one name with its last letter doubled, and that key or name."""
    if isinstance(value, str) and value.isidentifier() and value not in ("inf", "nan"):
        yield value + value[-1], value
    elif isinstance(value, list):
        for k, item in enumerate(value):
            yield from (([*value[:k], wrong, *value[k + 1 :]], meant) for wrong, meant in misspelt(item))
    elif isinstance(value, dict):
        for key, member in value.items():
            if key not in FREE_NAMES:
                yield {name + name[-1] * (name == key): one for name, one in value.items()}, key
            if key != "hex":
                yield from ((value | {key: wrong}, meant) for wrong, meant in misspelt(member))


def test_every_key_and_name_in_a_case():
    stored = [
        json.loads(line) for path in STORED.glob("*-1.cases.jsonl") for line in path.read_text().splitlines()
    ]
    tried = set()
    for case in [*CASES, *stored]:
        for wrong, meant in misspelt(case):
            with pytest.raises(Refusal, match=f"did you mean '{meant}'"):
                decode_case(wrong)
            tried.add(meant)
    assert {"kind", "op", "mul", "try", "slots", "children", "schedule", "adam", "u32", "width"} <= tried


@pytest.mark.parametrize(
    ("case", "meant"),
    [
        (TAPE | {"kind": "TAPE"}, "tape"),
        (TAPE | {"nodes": [{"po": "leaf"}]}, "op"),
        (OPTIMIZER | {"rule": "SGD"}, "sgd"),
        (OPTIMIZER | {"options": {"rl": 1}}, "lr"),
        (SHARDS | {"layout": "U32"}, "u32"),
        (TRAINING | {"settings": {"batch-size": 1}}, "batch_size"),
        ({"cases": TAPE}, "case"),
    ],
)
def test_capitals_and_swapped_letters(error, case, meant):
    assert f"did you mean '{meant}'" in error("run", written("case.json", case))


def test_the_same_slip_on_every_line(error):
    assert "line 1: the key 'kind' is missing; did you mean 'kind' by 'knd'?" in error(
        "run", written("cases.jsonl", '{"knd": "tape"}\n' * 2)
    )


def test_a_long_name_is_cut_short(error):
    assert len(error("run", written("case.json", TAPE | {"x" * 10**5: 1}))) < 300


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("chek", "check"),
        ("--verison", "--version"),
        ("check --bakend=cpu", "--backend"),
        ("check --backend cup", "cpu"),
        ("check --law vjp.mull", "vjp.mul"),
        ("certify torhc@cuda", "torch"),
        ("certify mutnat:x", "mutant:x"),
        ("certify tapelaws.reference.backend:ReferenceBakend", "tapelaws.reference.backend:ReferenceBackend"),
        ("certify reference --require corect", "correct"),
        ("train --ouut run", "--out"),
        ("train --out run --optimizer AdamW", "adamw"),
        ("shards mak", "make"),
        ("shards info . --layout megatorn", "megatron"),
        ("state migrate a b --kind rmsprp", "rmsprop"),
    ],
)
def test_on_the_command_line(error, command, meant):
    assert f"did you mean '{meant}'" in error(*command.split())


def test_a_file_may_be_named_like_a_flag(cli):
    assert cli("run", "--", written("--case", TAPE))[0] == 0


@pytest.mark.parametrize(
    ("right", "wrong"), [("op.mul", "op.mull"), ("reason", "reasno"), ("waiver", "waivers")]
)
def test_in_waivers(error, right, wrong):
    written("un témoin.json", TAPE)
    waivers = written("w.toml", WAIVERS.replace(right, wrong))
    assert f"did you mean '{right}'" in error("certify", "reference", "--waivers", waivers)


@pytest.mark.parametrize(("settings", "meant"), [({"widht": 8}, "width"), ({"schedule": "cosin"}, "cosine")])
def test_in_settings(error, settings, meant):
    complaint = error("train", "--out", "run", "--settings", written("s.json", {"settings": settings}))
    assert ("s.json" in complaint, f"did you mean '{meant}'" in complaint) == (True, True)


@pytest.mark.parametrize("command", ["check --law vjp.mul", "certify reference --law op.mul"])
@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ({"law": "vjp.mull", "case": TAPE}, "did you mean 'vjp.mul'"),
        ({"lwa": "vjp.mul", "case": TAPE}, "did you mean 'law'"),
        ({"law": "vjp.mul", "case": SHARDS}, "no case of vjp.mul"),
        ({"law": "op.mul", "case": SHARDS}, "no case of op.mul"),
    ],
)
def test_in_a_corpus(error, command, record, complaint):
    written("kept/record.json", record)
    assert complaint in error(*command.split(), "--corpus", "kept")


def answering(*replies):
    return "; ".join(f"read x; echo {shlex.quote(json.dumps(reply))}" for reply in replies)


@pytest.mark.parametrize(
    ("replies", "meant"),
    [
        ([{"name": "x", "layouts": ["u23"]}], "u32"),
        ([{"name": "x", "feature": []}], "features"),
        ([{"name": "x"}, {"values": [], "grad": []}], "grads"),
        ([{"name": "x"}, {"unsuported": "mul"}], "unsupported"),
    ],
)
def test_on_the_pipe(error, replies, meant):
    assert f"did you mean '{meant}'" in error(
        "run", written("c.json", TAPE), "--command", answering(*replies)
    )


def test_a_backend_may_list_what_this_release_does_not_check(cli):
    hello = {"name": "x", "dtypes": ["float8"], "rules": {"adam": ["lr", "foreach", "beta1"]}}
    command = answering(hello, {"values": [], "grads": []})
    status, _, errors = cli("run", written("c.json", TAPE), "--command", command)
    assert (status, errors.count("not checked")) == (0, 3)
    assert "'beta1'; did you mean 'betas'?" in errors
