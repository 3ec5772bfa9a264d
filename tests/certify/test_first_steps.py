"""What someone meets who writes an adapter for the first time."""

import re
import shlex
from pathlib import Path

import pytest

from support import ROOT

LIBRARY = """
import numpy as np
from tapelaws.backends import from_ops

def negated(x):
    return -x

def gradients(forward, leaves, seeds):
    [output] = forward(*leaves)
    return [output], [-seeds[0]]

backend = from_ops("mine", {"leaf": np.asarray, "neg": negated}, gradients, features="seed", dtypes="float32")
"""


@pytest.fixture
def certify(cli, tmp_path):
    def run(old="", new="", *more):
        (path := tmp_path / f"mine{len(list(tmp_path.glob('*.py')))}.py").write_text(
            LIBRARY.replace(old, new)
        )
        return cli("certify", f"{path}:backend", "--law", "op.neg", "--scale", 0.2, "--seed", 0, *more)

    return run


def test_an_exception_is_located_and_survives_shrinking(certify):
    status, output, _ = certify("return -x", "return -x if x.ndim < 2 else 1 // 0")
    assert status == 1
    assert re.search(r"ZeroDivisionError: .* \(mine0.py, line 6, in negated\)", output)
    assert "backward(" in output


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ('"leaf": np.asarray, ', "", "its ops lack 'leaf'"),
        ("return [output], ", "return ", "gradients must return two lists"),
        ("return [output]", "return [object()]", "NumPy cannot read numbers from the object"),
    ],
)
def test_a_slip_in_the_adapter_is_named(certify, old, new, advice):
    assert advice in certify(old, new)[1]


def test_a_saved_case_is_judged_until_it_is_fixed(cli):
    for command, fixed in (
        (("check", "--backend", "mutant:dropped_contribution", "--law", "backward.chain_rule"), "cpu"),
        (("certify", "mutant:dropped_contribution", "--law", "op.mul"), "cpu"),
    ):
        replay, law = re.search(
            r"replay: tapelaws (.*)\n +add --judge (\S+)", cli(*command, "--seed", 1)[1]
        ).groups()
        judged = (*shlex.split(replay), "--judge", law)
        status, output, _ = cli(*judged)
        assert (status, "first difference" in output) == (1, True)
        assert cli(*judged, "--backend", fixed)[:2] == (0, f"{law} holds on this case\n")
    assert "no case of rule.adam" in cli(*judged, "--judge", "rule.adam.correct")[2]
    assert "did you mean 'op.mul.correct'" in cli(*judged, "--judge", "op.mul.corect")[2]


def test_a_level_that_was_not_asked_for_does_not_read_as_a_failure(cli):
    command = ("certify", "mutant:div_by_reciprocal", "--law", "op.div", "--scale", 0.3, "--seed", 0)
    assert re.search(r"op.div +ok +ok +- +no ", cli(*command)[1])
    assert re.search(r"op.div +ok +ok +- +FAILED ", cli(*command, "--require", "bitwise")[1])


def test_a_witness_that_still_fails_shows_when_no_drawn_case_does(cli):
    leaf = '{"op": "leaf", "value": {"shape": [], "data": [1e-15]}}'
    Path("case.json").write_text(
        f'{{"kind": "tape", "nodes": [{leaf}, {{"op": "sqrt", "args": [0]}}], "backward": [{{"output": 1}}]}}'
    )
    Path("w.toml").write_text('[[waiver]]\nlaw = "op.sqrt"\nreason = "rare"\nwitness = "case.json"')
    command = ("certify", "mutant:sqrt_vjp_guarded", "--law", "op.sqrt", "--scale", 0.2, "--seed", 0)
    assert "certified correct (" in cli(*command)[1]
    assert "certified correct, with waivers" in cli(*command, "--waivers", "w.toml")[1]


def test_a_module_without_its_attribute_gets_a_hint(cli):
    Path("mine.py").touch()
    assert "as in mine:backend" in cli("certify", "mine")[2]


def test_the_laws_of_a_certificate_are_listed(cli):
    assert cli("laws", "--certify", "--law", "op.m*")[1].startswith("op.mul ")


@pytest.mark.slow
def test_micrograd_negates_rightly_and_divides_by_zero_in_pow(cli):
    pytest.importorskip("micrograd")
    command = ("certify", f"{ROOT}/examples/micrograd_backend.py:backend", "--seed", 0)
    assert cli(*command, "--law", "op.neg", "--scale", 0.2)[0] == 0
    status, output, _ = cli(*command, "--law", "op.pow", "--scale", 0.1)
    assert (status, "ZeroDivisionError" in output) == (1, True)
