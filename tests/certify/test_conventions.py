"""Pinned options, the search for them, and what a certificate says of them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tapelaws.backends import load
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.option_search import fit_of
from tapelaws.certify.step_bounds import enclosures
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.model import Call, OptimizerCase, RuleSpec
from tapelaws.model.backend import Hello
from tapelaws.model.error_models import DEFAULT_MODEL
from tapelaws.model.optimizers import OPTIMIZERS

# The reference with habits that it does not own up to, and a hello with PyTorch's options only.
BACKEND = """
from dataclasses import replace
from tapelaws.backends import load
from tapelaws.model import Hello

RULE, HABITS, INNER = {rule!r}, {habits!r}, load({inner!r})

class Backend:
    def hello(self):
        rules = {{RULE: {listed!r}}}
        return Hello("mine", features=("set_lr",), rules=rules, {declared})

    def run(self, case):
        assert set(case.spec.options) <= set(self.hello().rules[RULE])
        return INNER.run(replace(case, spec=replace(case.spec, options=HABITS | dict(case.spec.options))))
"""
MOMENTS = ("lr", "betas", "weight_decay")


@pytest.fixture
def certify(cli):
    def run(rule, habits, declared="", *more, listed=MOMENTS, inner="reference"):
        name = f"backend_{len(list(Path().glob('*.py')))}.py"
        Path(name).write_text(
            BACKEND.format(rule=rule, habits=habits, declared=declared, listed=listed, inner=inner)
        )
        return cli("certify", f"{name}:Backend", "--law", f"rule.{rule}", "--seed", 0, "--scale", 0.4, *more)

    return run


@pytest.mark.parametrize(
    ("rule", "habits"),
    [
        (
            "adam",
            {
                "shared_step_count": True,
                "eps": 1e-7,
                "eps_before_correction": True,
                "decoupled_weight_decay": True,
            },
        ),
        ("adamw", {"decay_without_lr": True, "bias_correction": False}),
        ("nadam", {"momentum_decay": 1.0}),
    ],
)
def test_the_line_that_is_printed_is_all_that_it_takes(certify, rule, habits):
    status, output, _ = certify(rule, habits)
    [line] = set(re.findall(r"put this in the hello: (.*)", output))
    assert status == 1
    status, output, _ = certify(rule, habits, line, "--json", "report.json")
    assert status == 0, output
    assert f"pinned in {rule}" in json.loads(Path("report.json").read_text())["conventions"]


def test_a_shared_count_passes_only_when_it_is_declared_and_is_then_listed(certify):
    habits = {"shared_step_count": True}
    status, output, _ = certify("adam", habits)
    assert status == 1
    assert "in other libraries shared_step_count was a bug" in output
    status, output, _ = certify("adam", habits, f"pinned={{'adam': {habits}}}", "--require", "bitwise")
    assert status == 0, output
    assert "shared_step_count: declared for adam" in output
    assert certify("adam", {}, f"pinned={{'adam': {habits}}}")[0] == 1


def test_a_dialect_that_fits_is_named(certify):
    habits = {
        "eps": 1e-7,
        "eps_before_correction": True,
        "shared_step_count": True,
        "decoupled_weight_decay": True,
    }
    assert "fits the dialect keras" in certify("adam", habits, listed=(*MOMENTS, "eps"))[1]


@pytest.mark.parametrize("rule", ["adam", pytest.param("muon", marks=pytest.mark.slow)])
def test_no_options_are_offered_for_a_real_fault(certify, rule):
    listed = ("lr", "momentum") if rule == "muon" else MOMENTS
    status, output, _ = certify(rule, {}, listed=listed, inner=f"mutant:fault-47-{rule}")
    assert status == 1
    assert f"rule.{rule} is not correct" in output
    assert "hello:" not in output


def test_a_muon_that_keeps_its_dtype_is_held_to_it(certify, cli):
    nearly = {"ns_coefficients": (3.4445, -4.775, 2.033)}
    status, output, _ = certify("muon", {}, "", "--scale", 0.1, listed=("lr",))
    assert status == 0, output
    assert "bfloat16_iteration" not in output
    x = {"shape": [2, 2], "data": [1, 2, -3, 1]}
    case = {"kind": "optimizer", "rule": "muon", "params": [x | {"data": [0] * 4}], "steps": [{"grads": [x]}]}
    Path("case.json").write_text(json.dumps(case))
    Path("nearly.py").write_text(
        BACKEND.format(rule="muon", habits=nearly, declared="", listed=("lr",), inner="cpu")
    )
    status, output, _ = cli("run", "case.json", "--backend", "nearly:Backend", "--judge", "rule.muon.correct")
    assert status == 1
    assert "first difference" in output


class Altered:
    """The engine, with each case changed before it runs."""

    def __init__(self, rule, change, **declared):
        listed = {rule: tuple(set(OPTIMIZERS[rule].defaults) - set(OPTIMIZERS[rule].ours))}
        self.hello = lambda: Hello("altered", ("float32",), rules=listed, dialect="torch", **declared)
        self.run = lambda case: load("cpu").run(change(case))


def with_options(case, **options):
    return replace(case, spec=replace(case.spec, options={**case.spec.options, **options}))


def with_gradients(case, change):
    def changed(grads):
        return tuple(None if g is None else np.asarray(change(g), g.dtype) for g in grads)

    return replace(case, calls=tuple(replace(call, argument=changed(call.argument)) for call in case.calls))


def findings_in(subject, rule, family):
    law = law_of_certify(f"rule.{rule}")
    one = replace(law, families=lambda _: [x for x in law.families(subject) if family in x.name])
    return run_law(one, subject, Plan(0, "correct", effort=0, most_findings=1)).findings


def test_a_muon_in_bfloat16_must_run_all_its_iterations():
    def capped(most):
        return lambda case: with_options(case, ns_steps=min(case.spec.options.get("ns_steps", 5), most))

    pinned = {"muon": {"bfloat16_iteration": "throughout"}}
    subjects = [Subject(Altered("muon", capped(most), pinned=pinned)) for most in (5, 99)]
    assert [bool(findings_in(one, "muon", "iterations")) for one in subjects] == [True, False]


def test_a_rounded_gradient_is_not_taken_for_an_iteration_in_bfloat16(monkeypatch):
    monkeypatch.setattr("tapelaws.certify.option_search.MOST_STEPS", 500)
    rounding = Altered("muon", lambda case: with_gradients(case, lambda g: g.astype(np.float16)))
    subject = Subject(rounding)
    [finding] = findings_in(subject, "muon", "any options")
    assert subject.pins("muon") == {"bfloat16_iteration": "never"}
    assert not fit_of(subject, "muon", [finding.shrunk.case])


@pytest.mark.parametrize(("rule", "least"), [("lion", 1e-10), ("adafactor", 1e-6)])
def test_tiny_gradients_count(rule, least):
    flushing = Altered(rule, lambda case: with_gradients(case, lambda g: g * (abs(g) > least)))
    assert findings_in(Subject(flushing), rule, "small gradients")


def test_a_muon_in_bfloat16_is_listed_as_that(cli):
    pytest.importorskip("torch")
    adapter = "from_optimizers('mine', {'muon': torch.optim.Muon}, limits={'empty': False})"
    Path("mine.py").write_text(
        f"import torch\nfrom tapelaws.backends import from_optimizers\nbackend = {adapter}"
    )
    status, output, _ = cli("certify", "mine:backend", "--seed", 0, "--scale", 0.2)
    assert status == 0, output
    assert "bfloat16_iteration: declared for muon" in output


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ("pinned={'adam': {'epss': 1}}", "did you mean 'eps'"),
        ("pinned={'adam': {'eps': -1}}", "pinned.adam: eps must be"),
        ("pinned={'adam': {'amsgrad': 1}}", "amsgrad must be true or false"),
        ("pinned={'adam': {'lr': -1}}", "learning rate"),
        ("pinned={'adan': {}}", "did you mean 'adam'"),
        ("pinned={'sgd': {'momentum': 0.9}}", "not among its rules"),
        ("pinned=['adam']", "pinned"),
    ],
)
def test_a_bad_pin_is_named(certify, declared, cause):
    status, _, errors = certify("adam", {}, declared)
    assert status == 2
    assert cause in errors


def test_lions_bound_allows_any_sign_only_where_the_blend_may_be_zero():
    steps = [Call("grads", (np.float32(grad),)) for grad in ([1, 1, 0], [-0.5, -0.6, 0])]
    case = OptimizerCase(
        RuleSpec("lion", {"lr": 1.0, "betas": (0.5, 0.5)}), (np.zeros(3, np.float32),), tuple(steps)
    )
    [ball] = enclosures(case, DEFAULT_MODEL)[0][-1]
    assert ball.low == pytest.approx([-2, 0, 0], abs=1e-4)
    assert ball.high == pytest.approx([0, 0, 0], abs=1e-4)
