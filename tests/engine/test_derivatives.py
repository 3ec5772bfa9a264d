import json
from pathlib import Path

import numpy as np
import pytest

from tapelaws.backends import from_ops
from tapelaws.certify.catalogue import chosen
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.engine import hvp, jvp
from tapelaws.model import InvalidArgument, ShapeMismatch


def cubic(x, y):
    return (x * x * y).sum()


def test_forward_mode(device):
    assert jvp(cubic, [[1, 2], 3], [[1, 0], None], device=device) == (15, 6)
    assert jvp(cubic, [[1, 2], 3], [None, None], device=device) == (15, 0)


def test_second_order(device):
    products = hvp(cubic, [[1, 2], 3], [[1, 0], 1], 10, device=device)
    assert [part.tolist() for part in products] == [[80, 40], 20]


def test_each_tensor_has_its_own_nodes_dtype():
    value, tangent = jvp(lambda x: x.cast("float64") * 0.1, [np.float32(1)], [1])
    assert (value, tangent, tangent.dtype) == (0.1, 0.1, np.float64)


@pytest.mark.parametrize("name", ["gelu", "elu", "silu", "softplus", "sigmoid"])
def test_the_second_derivative_of_a_saturated_activation_is_zero(name):
    assert hvp(lambda x: getattr(x, name)(), [[-200, 200]], [[1, 1]])[0].tolist() == [0, 0]


def test_tangents_must_fit():
    with pytest.raises(ShapeMismatch, match=r"shape \[3\] for node 0"):
        jvp(cubic, [[1, 2], 3], [[1, 0, 0], None])
    with pytest.raises(InvalidArgument, match="an entry for each argument"):
        jvp(cubic, [[1, 2], 3], [[1, 0]])


def test_a_case_has_both_features(cli, backend_name):
    def scalar(number):
        return {"shape": [], "data": [number]}

    nodes = [{"op": "leaf", "value": scalar(3)}, {"op": "pow", "args": [0], "exponent": 3}]
    direction = {"output": 1, "tangents": [scalar(2), None]}
    case = {"kind": "tape", "nodes": nodes, "jvp": direction, "hvp": direction | {"seed": scalar(0.5)}}
    Path("case.json").write_text(json.dumps(case))
    result = json.loads(cli("run", "case.json", "--backend", backend_name)[1])
    assert (result["tangent"]["hex"], result["hvp"]) == ("42580000", [{"shape": [], "hex": "41900000"}, None])
    Path("case.json").write_text(json.dumps(case | {"jvp": {"output": 1, "tangents": [None, scalar(1)]}}))
    assert "which is no leaf" in cli("run", "case.json", "--backend", backend_name)[1]


@pytest.mark.parametrize("is_right", [True, False])
def test_from_ops_takes_both(is_right):
    torch = pytest.importorskip("torch")
    ops = {"leaf": torch.tensor, "mul": lambda a, b: a * (b if is_right else b.detach())}

    def forward_mode(forward, leaves, tangents):
        return torch.func.jvp(forward, tuple(leaves), tuple(map(torch.tensor, tangents)))[1].clone()

    def second_order(forward, leaves, cotangent, tangents):
        def gradient(*leaves):
            return torch.func.vjp(forward, *leaves)[1](torch.tensor(cotangent))

        return torch.func.vjp(gradient, *leaves)[1](tuple(map(torch.tensor, tangents)))

    subject = Subject(from_ops("mine", ops, lambda *_: None, jvp=forward_mode, hvp=second_order))
    for law in chosen("?vp.mul"):
        outcome = run_law(law, subject, Plan(0))
        assert outcome.first.judged >= 12
        assert {finding.cause.manner for finding in outcome.findings} <= {"tangent is wrong", "hvp is wrong"}
        assert bool(outcome.findings) != is_right
