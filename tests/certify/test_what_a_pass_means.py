"""A pass means that the backend was checked."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import certified, planted
from tapelaws.backends import plans
from tapelaws.certify import tape_levels
from tapelaws.certify.catalogue import chosen
from tapelaws.checking.examining import MOST_UNREQUIRED_FAILURES


def test_an_op_that_is_declared_and_then_declined_does_not_pass(cli):
    more = ("--in-process", "--junit", "r.xml")
    status, output, report = certified(cli, "DeclinesMul", "op.mul", "tape.depth", more=more)
    assert status == 1
    assert re.search(r"op.mul was not checked: only 0 of its cases .* the backend said: no mul today", output)
    counts = report["counts"]
    assert counts["judged"] + counts["declined"] + counts["inconclusive"] == report["cases"]
    assert (
        f"{counts['judged']} judged, {counts['declined']} declined, 0 inconclusive" in output.splitlines()[-1]
    )
    test = ElementTree.parse("r.xml").find(".//testcase[@name='op.mul']")
    properties = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", test.findtext("system-out"))}
    assert (properties["judged"], properties["declined"]) == (0, counts["declined"])
    assert "was not checked" in test.findtext("failure")


@pytest.mark.parametrize(
    ("name", "unjudged"), [("DeclinesLongAxes", "long axes"), ("DeclinesFloat64", "float64")]
)
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_one_of_which_a_family_or_a_dtype_is_declined(cli, name, unjudged, seed):
    status, output, report = certified(cli, name, "op.neg", scale=1, seed=seed, more=("--size", "large"))
    assert (status, report["laws"][0]["levels"]["correct"]["status"]) == (1, "inconclusive")
    assert re.search(f"op.neg was not checked: .*no case was judged of '{unjudged}'", output)


@pytest.mark.parametrize("seed", range(3))
def test_our_own_inconclusive_cases_fail_nobody_in_the_smallest_run(cli, seed):
    laws = ("--law=op.layer_norm", "--law=op.cross_entropy", "--law=op.tanh", "--law=rule.r*")
    status, output, _ = cli("certify", "reference", "--in-process", *laws, "--scale", 0.001, "--seed", seed)
    assert status == 0, output


def test_the_verdict_and_the_reports_say_what_was_left_out(cli):
    more = ("--in-process", "--junit", "r.xml", "--html", "r.html")
    status, output, report = certified(cli, "Right", "op.neg", "op.tanh", more=more)
    assert status == 0
    left_out = f"{len(chosen()) - 2} laws by --law; 1 law not listed in its hello; long axes by --size"
    assert output.endswith(f"left out: {left_out}\n")
    assert report["left_out"]["not_covered"] == ["op.tanh"]
    assert "op.add" in report["left_out"]["not_chosen"]
    for page in ("r.xml", "r.html"):
        assert "lacks them: op.tanh" in Path(page).read_text()


def test_a_hunt_that_judged_nothing_says_so(cli):
    hunt = ("hunt", "--backend", planted("DeclinesMul"), "--law", "op.mul", "--trials", 2, "--cases", 30)
    assert cli(*hunt, "--out", "h")[:2] == (
        1,
        "2 trials, 60 cases (0 judged, 60 declined, 0 inconclusive): no case was judged\n",
    )


def test_an_inconclusive_case_does_not_hold(cli):
    nodes = [{"op": "leaf", "value": {"shape": [3], "data": [1e8, 0.3, -1e8]}}, {"op": "sum", "args": [0]}]
    Path("case.json").write_text(json.dumps({"kind": "tape", "nodes": nodes, "backward": [{"output": 1}]}))
    assert cli("run", "case.json", "--judge", "op.sum.correct")[:2] == (
        1,
        "op.sum.correct is inconclusive on this case\n",
    )


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("ExpOverflowsEarly", "op.exp"),
        ("ExpOverflowsLate", "op.exp"),
        ("ExpUnderflowsEarly", "op.exp"),
        ("LogSlopeOverflowsEarly", "op.log"),
        ("SquareOverflowsEarly", "op.mul"),
        ("SumSaturates", "op.sum"),
        ("MaxStartsTooHigh", "op.max"),
    ],
)
def test_a_lone_op_is_judged_over_its_whole_range(cli, name, law):
    status, _, report = certified(cli, name, law, scale=1)
    assert (status, [finding["law"] for finding in report["findings"]]) == (1, [law])
    assert "magnitude" in str(report["findings"][0]["covers"])


@pytest.mark.parametrize(("module", "name"), [(tape_levels, "enclosure"), (plans, "shapes_of")])
def test_an_exception_of_ours_is_not_blamed_on_the_backend(cli, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: {}["planted"])
    backend = Path(__file__).parents[2] / "examples/tiny_autodiff.py"
    status, output, errors = cli("certify", f"{backend}:backend", "--in-process", "--law", "op.add")
    assert (status, "is not correct" in output) == (2, False)
    assert "a bug in tapelaws and not in the backend: KeyError: 'planted'" in errors


def test_a_level_that_is_not_required_is_counted_and_not_saved(cli):
    command = ("certify", "mutant:div_by_reciprocal", "--law", "op.div", "--scale", 0.3, "--seed", 0)
    assert cli(*command, "--json", "r.json")[0] == 0
    [law] = json.loads(Path("r.json").read_text())["laws"]
    bitwise = law["levels"]["bitwise"]
    assert (bitwise["status"], bitwise["failure"], Path("failures").exists()) == ("failed", None, False)
    assert bitwise["failed"] == MOST_UNREQUIRED_FAILURES < law["cases"] - bitwise["passed"]
