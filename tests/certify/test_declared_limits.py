"""A backend is sent no case beyond the limits in its hello, and no fewer cases for that."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from support import planted
from tapelaws.backends import from_ops, load
from tapelaws.certify.catalogue import chosen
from tapelaws.certify.probes import conventions
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.drivers.tapes import shapes_of
from tapelaws.model import OptimizerCase, TapeCase


@pytest.fixture
def sent(monkeypatch):
    """Runs some laws under these limits, and gives their outcomes and all that the backend was sent."""

    def run(limits, *laws, wrong="", scale=0.2, size="small"):
        monkeypatch.setenv("LIMITS", json.dumps(limits))
        monkeypatch.setenv("WRONG", wrong)
        subject = Subject(load(planted("Limited")))
        outcomes = {law.id: run_law(law, subject, Plan(0, scale=scale, size=size)) for law in chosen(*laws)}
        conventions(subject)
        return outcomes, subject.backend.backend.cases

    return run


def all_shapes(cases):
    for case in cases:
        yield from shapes_of(case) if isinstance(case, TapeCase) else (param.shape for param in case.params)


def nodes_of(cases, op):
    for case in (case for case in cases if isinstance(case, TapeCase)):
        shapes = shapes_of(case)
        yield from ((node, [shapes[k] for k in node.args]) for node in case.nodes if node.op == op)


@pytest.mark.slow
def test_no_tensor_breaks_them_and_no_law_goes_short(sent):
    limits = {"min_rank": 1, "max_rank": 3, "empty": False, "max_elements": 1000}
    outcomes, cases = sent(limits, "op.*", "tape.[go]*", "rule.sgd", "optimizer.scaler", scale=0.1)
    shapes, scalar_losses = set(all_shapes(cases)), ("mse_loss", "bce_with_logits", "huber_loss", "kl_div")
    assert {len(shape) for shape in shapes} == {1, 2, 3}
    assert 0 < min(map(math.prod, shapes)) < 500 < max(map(math.prod, shapes)) <= 1000
    assert {law for law, one in outcomes.items() if not one.cases} == {
        f"op.{name}" for name in (*scalar_losses, "attention", "resize")
    }
    assert outcomes["op.add"].beyond_limits == ["masks", "block edges"]
    assert outcomes["tape.graphs"].cases >= 25
    assert not any(
        one.findings or one.first.declined or one.shortfall("correct") for one in outcomes.values()
    )


@pytest.mark.parametrize(
    ("limits", "law"),
    [
        ({"max_rank": 1}, "op.cross_entropy"),
        ({"max_rank": 0}, "op.[ms][ao]*x"),
        ({"max_elements": 4}, "op.matmul*"),
    ],
)
def test_limits_that_an_op_hardly_fits_are_no_error(sent, limits, law):
    outcomes, _ = sent(limits, law, scale=1)
    assert all(one.beyond_limits and not one.findings for one in outcomes.values())


@pytest.mark.parametrize("limits", [{"max_rank": 2}, {"broadcast": False}])
def test_ordinary_limits_cost_no_family_that_can_fit(sent, limits):
    outcomes, _ = sent(limits, "op.pow", "op.concat", "op.slice", scale=0.01)
    assert [family for one in outcomes.values() for family in one.beyond_limits] == []


def test_no_shrunk_case_breaks_them(sent):
    outcomes, cases = sent({"min_rank": 2}, "op.exp", wrong="exp")
    assert min(map(len, all_shapes(cases))) == 2
    assert shapes_of(outcomes["op.exp"].findings[0].shrunk.case) == [(1, 1), (1, 1)]


def test_limits_op_by_op(sent):
    ops = {
        "matmul": {"broadcast": False, "max_rank": 3},
        "pow": {"fields": {"exponent": [2, 6]}},
        "slice": {"fields": {"step": [1], "axis": {"min": 0}}},
    }
    outcomes, cases = sent({"ops": ops}, "op.matmul", "op.pow", "op.slice", "tape.graphs")
    assert {(len(a), a[:-2] == b[:-2]) for _, (a, b) in nodes_of(cases, "matmul")} == {(2, True), (3, True)}
    assert {node.fields["exponent"] for node, _ in nodes_of(cases, "pow")} == {2, 6}
    assert all(
        node.fields.get("step", 1) == 1 <= node.fields["axis"] + 1 for node, _ in nodes_of(cases, "slice")
    )
    assert any(a != b for _, (a, b) in nodes_of(cases, "add"))
    assert outcomes["op.matmul"].beyond_limits == ["broadcasts", "extents"]


def test_the_limits_of_one_op_leave_the_others_alone(sent):
    outcomes, _ = sent({"ops": {"sort": {"max_rank": 1}}}, "op.softmax", "op.sort", scale=1)
    assert not outcomes["op.softmax"].beyond_limits
    assert "extents" in outcomes["op.sort"].beyond_limits
    assert conventions(Subject(load(planted("Limited"))))["subnormals"] == "kept"


def test_limits_on_traits_and_on_length(sent):
    limits = {"without": ["absent gradient", ["div: zero"]], "max_nodes": 200}
    _, cases = sent(limits, "rule.adam", "op.div", "tape.depth")
    steps = [call for case in cases if isinstance(case, OptimizerCase) for call in case.calls]
    assert not any(grad is None for call in steps if call.name == "grads" for grad in call.argument)
    lone = [case for case in cases if isinstance(case, TapeCase) and case.nodes[-1].op == "div"]
    assert lone
    assert all(node.fields["value"].all() for case in lone for node in case.nodes if not node.args)
    assert 190 < max(len(case.nodes) for case in cases if isinstance(case, TapeCase)) <= 200


def test_the_certificate_names_them_and_run_obeys_them(cli, monkeypatch):
    monkeypatch.setenv("LIMITS", '{"min_rank": 1}')
    laws = ("--law=op.neg", "--law=op.mse_loss", "--scale", 0.1)
    status, output, _ = cli("certify", planted("Limited"), *laws, "--json", "r.json")
    assert (status, output.endswith("op.mse_loss by its limits; cases beyond its limits\n")) == (0, True)
    assert "any shapes" in json.loads(Path("r.json").read_text())["left_out"]["beyond_limits"]["op.mse_loss"]
    assert "no case lies within its limits" in cli("certify", planted("Limited"), "--law=op.mse_loss")[1]
    Path("case.json").write_text(
        '{"kind": "tape", "nodes": [{"op": "leaf", "value": {"shape": [], "data": [1]}}]}'
    )
    assert (
        "limit min_rank"
        in json.loads(cli("run", "case.json", "--backend", planted("Limited"))[1])["unsupported"]
    )


def test_from_ops_takes_them():
    backend = from_ops("mine", {"leaf": np.asarray}, print, limits={"max_rank": 2})
    assert Subject(backend).limits.max_rank == 2


@pytest.mark.parametrize(
    ("limits", "complaint"),
    [
        ({"max_rnak": 2}, "did you mean 'max_rank'"),
        ({"min_rank": 3, "max_rank": 2}, "min_rank is 3, but max_rank is 2"),
        ({"empty": "no"}, "limits.empty: expected true or false"),
        ({"ops": {"matmull": {}}}, "did you mean 'matmul'"),
        ({"ops": {"slice": {"fields": {"step": 1}}}}, "a list of the allowed values"),
        ({"without": ["seed"]}, "leave 'seed' out of the hello instead"),
        ({"without": ["div: zeros"]}, "did you mean 'div: zero'"),
    ],
)
def test_a_bad_limit_is_exit_2(cli, monkeypatch, limits, complaint):
    monkeypatch.setenv("LIMITS", json.dumps(limits))
    status, output, errors = cli("certify", planted("Limited"), "--in-process")
    assert (status, output, complaint in errors) == (2, "", True), errors
