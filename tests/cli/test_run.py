import json
from pathlib import Path

import pytest

from support import ROOT, python
from tapelaws.checking.reach import cases_of
from tapelaws.formats.case_json import decode_case, encode_case, encode_result
from tapelaws.laws import select
from tapelaws.reference.backend import ReferenceBackend

LEAF = {"op": "leaf", "value": {"shape": [2], "data": [1, 2]}}
CASE = {
    "kind": "tape",
    "nodes": [LEAF, {"op": "mul", "args": [0, 0]}, {"op": "sum", "args": [1]}],
    "backward": [{"output": 2}],
}
RESULT = {
    "values": [
        {"shape": [2], "hex": "3f80000040000000"},
        {"shape": [2], "hex": "3f80000040800000"},
        {"shape": [], "hex": "40a00000"},
    ],
    "grads": [
        {"shape": [2], "hex": "4000000040800000"},
        {"shape": [2], "hex": "3f8000003f800000"},
        {"shape": [], "hex": "3f800000"},
    ],
}


@pytest.fixture
def run(cli):
    def on(content, *arguments):
        Path("a cáse.json").write_bytes(content if isinstance(content, bytes) else content.encode())
        status, output, error = cli("run", "a cáse.json", *arguments)
        assert error.count("\n") == (status != 0)
        return status, [json.loads(line) for line in output.splitlines()], error

    return on


def with_nodes(*nodes, **keys):
    return json.dumps({"kind": "tape", "nodes": nodes, **keys})


def optimizer(*steps, **keys):
    return json.dumps(
        {"kind": "optimizer", "rule": "adam", "params": [LEAF["value"]], "steps": steps, **keys}
    )


def with_value(**value):
    return with_nodes({"op": "leaf", "value": value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_one_case_or_one_a_line_however_the_file_was_saved(run, encoding):
    assert run(json.dumps(CASE, indent=2).encode(encoding))[:2] == (0, [RESULT])
    assert run(f"\r\n{json.dumps(CASE)}\r\n\r\n{json.dumps(CASE)}".encode(encoding))[:2] == (0, [RESULT] * 2)


def test_lines_may_end_in_a_bare_carriage_return(run):
    assert run(f"{json.dumps(CASE)}\r" * 2)[:2] == (0, [RESULT] * 2)


def test_standard_input():
    assert json.loads(python("-m", "tapelaws.cli", "run", "-", stdin=json.dumps(CASE)).stdout) == RESULT


def test_numbers_that_people_write(run):
    text = with_value(shape=[6], data=["inf", "-inf", "nan", 0.1, 1e-45, "ZERO"]).replace('"ZERO"', "-0")
    assert run(text)[1][0]["values"][0]["hex"] == "7f800000ff8000007fc000003dcccccd0000000180000000"


def test_a_bad_line_is_answered_and_the_others_still_run(run):
    status, answers, error = run("\n".join(["{oops", json.dumps(CASE), '{"kind": "other"}']))
    assert (status, [next(iter(answer)) for answer in answers]) == (2, ["refused", "values", "unsupported"])
    assert "line 1" in error
    assert "2 of 3" in error


@pytest.mark.parametrize(
    ("text", "answer", "cause"),
    [
        ("[]", "refused", "expected an object, not a list"),
        ('{\n"kind": "tape",\n"nodes": [}', "refused", "line 3, column 11"),
        ("[" * 100_000, "refused", "nested too deeply"),
        (optimizer(rule="shampoo"), "unsupported", "unknown rule"),
        (optimizer(rule="radam", dialect="mlx"), "unsupported", "mlx has no RAdam"),
        (optimizer(options={"beta": 0.9}), "refused", "did you mean 'betas'"),
        (optimizer(options={"betas": 0.9}), "refused", "two numbers"),
        (optimizer(options={"lr": -1}), "refused", "InvalidLearningRate"),
        (optimizer(groups=[{"count": 2, "lr": 1}]), "refused", "add up to the 1 params"),
        (optimizer(groups=[{"count": 1}]), "refused", "'lr' is missing"),
        (optimizer(scaler={"scale": 4}), "refused", "'growth' is missing"),
        (optimizer({"grads": []}), "refused", "step 0 (grads): there are 0 grads"),
        (optimizer({"grads": [{"shape": [], "data": [1]}]}), "refused", "ShapeMismatch"),
        (optimizer({"set_lr": "nan"}), "refused", "InvalidLearningRate"),
        (optimizer({"reset": True, "reload": True}), "refused", "exactly one key"),
        (optimizer({"reset": False}), "refused", "expected true"),
        (optimizer({"restore": "whole"}), "refused", "needs a snapshot"),
        ("1e400", "refused", "too large for a float"),
        (with_nodes(LEAF | {"layout": {"order": [0], "steps": [-257]}}), "refused", "at most 256"),
        ("1" * 5000, "refused", "too many digits"),
        ('{"kind": "tape", "nodes": [], "nodes": []}', "refused", "'nodes' appears twice"),
        ('{"nodes": []}', "refused", "'kind' is missing"),
        (with_nodes(format=3), "unsupported", "format 3"),
        (with_nodes(backwards=[]), "refused", "did you mean 'backward'"),
        (with_nodes(dtype="float8"), "refused", "unknown dtype"),
        (with_nodes(profile="Fast"), "refused", "did you mean 'fast'"),
        (with_nodes({"op": "mull"}), "unsupported", "did you mean 'mul'"),
        (with_nodes({"op": "linear", "args": [0, 0, 0]}), "refused", "two nodes"),
        (with_nodes(LEAF, {"op": "add", "args": [0]}), "refused", "takes 2 args"),
        (with_nodes(LEAF, {"op": "relu", "args": [True]}), "refused", "nodes[1].args[0]"),
        (with_nodes(LEAF, {"op": "relu", "args": [1]}), "refused", "DanglingOperand"),
        (with_nodes(LEAF, {"op": "sum", "args": [0], "axis": 0}), "refused", "did you mean 'axes'"),
        (with_nodes(LEAF, {"op": "sum", "args": [0], "axes": [2**63]}), "refused", "64-bit"),
        (with_nodes(LEAF, {"op": "matmul", "args": [0, 0]}), "refused", "RankMismatch: node 1 (matmul)"),
        (with_nodes(LEAF | {"layout": {"order": [1], "steps": [1]}}), "refused", "layout.order"),
        (with_nodes(LEAF | {"layout": {"order": [0], "steps": [0]}}), "refused", "layout.steps"),
        (with_nodes(LEAF, backward=[{"output": -1}]), "refused", "UnknownNode"),
        (
            with_nodes(LEAF, backward=[{"output": 0, "seed": {"shape": [], "data": [1]}}]),
            "refused",
            "ShapeMismatch",
        ),
        (with_value(shape=[3], data=[1, 2]), "refused", "ValueCountMismatch"),
        (with_value(shape=[1] * 9, data=[]), "refused", "RankExceeded"),
        (with_value(shape=[2**32, 2**32], data=[]), "refused", "CapacityExceeded"),
        (with_value(shape=[-1], data=[1]), "refused", "negative extent"),
        (with_value(shape=[1], data=[1], hex="00000000"), "refused", "exactly one"),
        (with_value(shape=[1], hex="3f80"), "refused", "8 hex digits"),
        (with_value(shape=[1], data=[[1]]), "refused", "data[0]: expected a number"),
        (with_value(shape=[1], data=[1e39]), "refused", "too large for float32"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_case_is_answered_with_its_cause(run, backend_name, text, answer, cause):
    status, [result], error = run(text, "--backend", backend_name)
    assert status == 2
    assert cause in result[answer]
    assert error.startswith("tapelaws: a cáse.json: ")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "holds no case"), (b" \n\n", "holds no case"), (b"{\xff}", "not UTF-8")]
)
def test_a_file_without_a_case(run, content, cause):
    status, answers, error = run(content)
    assert (status, answers) == (2, [])
    assert cause in error


def test_a_missing_file_is_named_on_one_line(cli):
    assert cli("run", "no\nsuch") == (2, "", "tapelaws: cannot read no\\nsuch: No such file or directory\n")


@pytest.mark.parametrize("law", select(), ids=lambda law: law.id)
def test_any_counterexample_could_be_saved_and_replayed(law):
    for case in cases_of(law, 2 if law.id == "backward.deep_tape" else 4, seed=0):
        saved = encode_case(case)
        loaded = decode_case(json.loads(json.dumps(saved)))
        assert encode_case(loaded) == saved
        if law.id not in ("refusal.wiring", "shards.no_window", "shards.vocabulary", "search.state_version"):
            assert encode_result(ReferenceBackend().run(loaded)) == encode_result(
                ReferenceBackend().run(case)
            )


@pytest.mark.parametrize(
    "cases", sorted((ROOT / "tests/stored").glob("*.cases.jsonl")), ids=lambda path: path.name
)
def test_stored_cases_keep_their_results(cli, backend_name, cases):
    results = cases.with_name(cases.name.replace(".cases.", ".results."))
    assert cli("run", cases, "--backend", backend_name) == (0, results.read_text(), "")
