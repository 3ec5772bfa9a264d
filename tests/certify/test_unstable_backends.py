"""Formulas that are right on ordinary inputs, and that a careful framework does not use."""

from dataclasses import replace

import pytest

from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.probes import conventions
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject

pytest.importorskip("torch")
import torch

from certify.in_pytorch import RIGHT, backend_for


def blended(condition, a, b):
    return (condition != 0) * a + (condition == 0) * b


def hidden_rows_are_nan(q, k, v, mask=None, **fields):
    y = RIGHT["attention"](q, k, v, mask, **fields)
    return y if mask is None else y.where(~mask.isneginf().all(-1, keepdim=True), torch.nan)


def plain_sigmoid(x):
    return 1 / (1 + (-x).exp())


def plain_log_softmax(x):
    return x - x.exp().sum(-1, keepdim=True).log()


def long_results_are_zero(x, size, **fields):
    return RIGHT["resize"](x, size, **fields) * (max(size) <= 2**16)


@pytest.mark.parametrize(
    ("law", "careless", "topic"),
    [
        ("op.where", blended, "masks"),
        ("op.attention", hidden_rows_are_nan, "masks"),
        ("op.resize", long_results_are_zero, "long axes"),
        ("jvp.sigmoid", plain_sigmoid, "special values"),
        ("hvp.sigmoid", plain_sigmoid, "special values"),
        ("jvp.log_softmax", plain_log_softmax, "special values"),
        ("hvp.log_softmax", plain_log_softmax, "special values"),
    ],
)
def test_a_situation_catches_it(law, careless, topic):
    whole, subject = law_of_certify(law).at_level("correct"), Subject(backend_for(law, "careless", careless))
    families = [one for one in whole.families(subject) if one.topic == topic]
    part = replace(whole, families=lambda _: families)
    assert run_law(part, subject, Plan(0, effort=0, most_findings=1)).findings


def test_an_op_that_raises_does_not_hide_the_conventions_of_the_others():
    subject = Subject(backend_for("op.elu", "raises", lambda x, alpha: 1 / 0))
    assert conventions(subject)["subnormals"] == "kept; unknown in elu"
