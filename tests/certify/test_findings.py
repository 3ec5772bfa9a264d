"""Each fault is shown once, under the right law, and a waiver covers that fault alone."""

import json
import re
import shutil
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT, certified, leaf, planted, python
from tapelaws.checking import variations
from tapelaws.checking.examining import Plan
from tapelaws.checking.findings import Cause, Finding, grouped
from tapelaws.checking.judging import Failure
from tapelaws.checking.traits import in_full
from tapelaws.model import Backward, Node, TapeCase
from tapelaws.model.refusals import BackendFault

WRITING = ("--in-process", "--write-waivers", "w.toml")
WAIVING = ("--in-process", "--waivers", "w.toml")


def needs(report):
    return [(finding["law"], finding["covers"][0]["when"]) for finding in report["findings"]]


def test_each_fault_is_shown_once_however_many_laws_meet_it(cli):
    more = ("--in-process", "--junit", "r.xml")
    _, output, report = certified(cli, "HighRanks", "op.[aelmn]*", "tape.graphs", scale=1, more=more)
    assert sorted(needs(report)) == [
        ("op.add", ["add: rank >= 5"]),
        ("op.exp", ["exp: empty"]),
        ("op.exp", ["exp: magnitude >= 2^4"]),
    ]
    assert {"op.mul", "op.neg", "tape.graphs"} <= set(report["findings"][0]["seen_in"])
    assert output.count(" is not correct on ") == Path("r.xml").read_text().count("first difference") + 1 == 3


def test_a_shrunk_case_shows_the_value_that_matters(cli):
    assert re.search(
        r"x = leaf [2-4]\d\.0;  a = exp\(x\);  backward", certified(cli, "ExpOverflowsEarly", "op.exp")[1]
    )


def test_shrinking_keeps_the_same_failure(cli):
    [finding] = certified(cli, "NeedsABackwardPass", "op.neg")[2]["findings"]
    assert "ZeroDivisionError" in finding["message"]
    assert finding["case"]["backward"] == [{"output": 1}]


@pytest.mark.parametrize(
    ("name", "law", "blamed"),
    [
        ("WrongMomentum", "optimizer.resume", "rule.sgd"),
        ("ForgetsOnReload", "optimizer.resume", "optimizer.resume"),
        ("BroadcastInAdd", "tape.graphs", "op.add"),
    ],
)
def test_the_right_law_is_blamed(cli, name, law, blamed):
    status, _, report = certified(cli, name, law, more=("--in-process", "--junit", "r.xml"))
    assert (status, [finding["law"] for finding in report["findings"]]) == (1, [blamed])
    tests = ElementTree.parse("r.xml").iter("testcase")
    assert [test.get("name") for test in tests if test.find("failure") is not None] == [blamed]


@pytest.mark.parametrize(
    ("chosen", "failed"), [("resume or rule.sgd", "rule.sgd"), ("resume", "optimizer.resume")]
)
def test_under_pytest_one_test_fails_for_a_fault_whichever_are_chosen(tmp_path, chosen, failed):
    run = python("-m", "pytest", f"--tapelaws-backend={planted('WrongMomentum')}", "-k", chosen, cwd=tmp_path)
    assert re.findall(r"FAILED tapelaws::(\S+)", run.stdout) == [failed], run.stdout
    assert "rule.sgd is not correct" in run.stdout


def test_written_waivers_hold_on_other_seeds_and_in_other_laws(cli):
    assert certified(cli, "SqrtOfZero", "op.sqrt", more=WRITING)[0] == 1
    [waiver] = tomllib.loads(Path("w.toml").read_text())["waiver"]
    assert waiver["covers"] == [{"fails": "value is not finite", "when": ["sqrt: zero"]}]
    for seed in (1, 2):
        status, output, report = certified(
            cli, "SqrtOfZero", "op.sqrt", "tape.graphs", seed=seed, more=WAIVING
        )
        assert (status, "with waivers" in output, report["left_out"]["unchecked"]) == (0, True, [])
        assert 0 < report["counts"]["waived"] < report["counts"]["judged"]
    assert "is stale" in certified(cli, "Right", "op.sqrt", more=WAIVING)[1]


@pytest.mark.parametrize(
    ("waived", "worse", "law"),
    [
        ("SqrtOfZero", "SqrtTooLargeToo", "op.sqrt"),
        ("SqrtOfZero", "SqrtOfSmallNumbersToo", "op.sqrt"),
        ("ExpInexact", "ExpFarOff", "op.exp"),
        ("ExpInexact", "ExpSlopeFarOffToo", "op.exp"),
        ("ExpSlopeInFloat64", "ExpInFloat64AndInexact", "op.exp"),
        ("ExpOverflowsLate", "ExpOverflowsEarly", "op.exp"),
        ("Overwrites", "OverwritesAndAddsWrongly", "op.add"),
    ],
)
def test_a_waiver_hides_no_other_fault_of_its_op(cli, waived, worse, law):
    certified(cli, waived, law, more=WRITING)
    assert certified(cli, waived, law, more=WAIVING)[0] == 0
    status, _, report = certified(cli, worse, law, more=WAIVING)
    assert (status, {finding["law"] for finding in report["findings"]}) == (1, {law})


def test_a_waiver_of_wiring_covers_no_lone_op(cli):
    certified(cli, "Overwrites", "op.exp", "tape.graphs", more=WRITING)
    covers = [
        cover for waiver in tomllib.loads(Path("w.toml").read_text())["waiver"] for cover in waiver["covers"]
    ]
    assert covers
    assert all(re.search("several ops|same operand twice", str(cover["when"])) for cover in covers)


def test_each_op_of_a_grouped_waiver_can_go_stale(cli):
    certified(cli, "HighRanks", "op.neg", "op.log", scale=1, more=WRITING)
    [waiver] = tomllib.loads(Path("w.toml").read_text())["waiver"]
    output = certified(cli, "HighRanksInNeg", "op.neg", more=WAIVING)[1]
    assert f"its witness {waiver['covers'][-1]['witness']} is now correct" in output


def test_a_waived_exception_may_move_to_another_file(cli):
    certified(cli, "NeedsABackwardPass", "op.neg", more=WRITING)
    shutil.copy(ROOT / "tests/certify/faulty.py", "renamed.py")
    assert (
        cli("certify", "renamed.py:NeedsABackwardPass", "--law", "op.neg", "--scale", 0.1, *WAIVING[1:])[0]
        == 0
    )


def test_a_fault_that_is_narrower_than_its_traits_may_not_spread(cli):
    certified(cli, "SqrtOfThree", "op.sqrt", more=WRITING)
    assert certified(cli, "SqrtOfThree", "op.sqrt", seed=1, more=WAIVING)[0] == 0
    status, output, _ = certified(cli, "ExpAndSqrtFarOff", "op.sqrt", more=WAIVING)
    assert (status, "the fault has spread to w-witnesses/op.sqrt.correct.control.json" in output) == (1, True)


def test_a_second_fault_does_not_leave_a_waiver_without_a_control(cli):
    certified(cli, "SigmoidWithTwoFaults", "op.sigmoid", more=WRITING)
    assert certified(cli, "SigmoidWithTwoFaults", "op.sigmoid", more=WAIVING)[0] == 0
    status, output, _ = certified(cli, "SigmoidWrongBelowZero", "op.sigmoid", more=WAIVING)
    assert (status, "the fault has spread" in output) == (1, True)


def test_a_waiver_does_not_mark_an_op_that_only_stands_beside_the_fault(cli):
    certified(cli, "SumFarOff", "op.sum", more=WRITING)
    _, output, report = certified(cli, "SumFarOff", "op.exp", scale=1, more=WAIVING)
    correct = report["laws"][0]["levels"]["correct"]
    assert (correct["status"], correct["waived"] > 0, "with waivers" in output) == ("passed", True, True)


def test_the_rest_of_a_tape_is_judged_around_a_waived_op(cli):
    certified(cli, "ExpFarOff", "op.exp", more=WRITING)
    status, output, _ = certified(cli, "ExpFarOff", "op.exp", "tape.graphs", more=WAIVING)
    assert (status, output.endswith("most cases of op.exp, by waivers\n")) == (0, True)
    leaf = {"op": "leaf", "value": {"shape": [], "data": [1]}}
    nodes = [leaf, {"op": "exp", "args": [0]}, {"op": "sqrt", "args": [1]}]
    case = {"kind": "tape", "nodes": nodes, "backward": [{"output": 2}]}
    Path("corpus").mkdir()
    Path("corpus/one.json").write_text(json.dumps({"law": "op.neg", "case": case}))
    report = certified(cli, "ExpAndSqrtFarOff", "op.neg", more=(*WAIVING, "--corpus", "corpus"))[2]
    assert needs(report) == [("op.sqrt", ["sqrt"])]


def test_writing_keeps_what_the_file_holds_and_adds_nothing_twice(cli):
    shutil.copytree(ROOT / "tests/stored/waivers-1", ".", dirs_exist_ok=True)
    before = Path("waivers.toml").read_text() + "# My own note.\n"
    Path("w.toml").write_text(before.replace("\n", "\r\n"), encoding="utf-16")
    for _ in range(2):
        assert certified(cli, "SqrtOfZero", "op.sqrt", more=WRITING)[0] == 1
    after = Path("w.toml").read_text()
    assert after.startswith(before.replace("format = 1", "format = 2"))
    assert [waiver["law"] for waiver in tomllib.loads(after)["waiver"]] == ["op.mul", "op.sqrt"]
    assert certified(cli, "SqrtOfZero", "op.sqrt", more=WAIVING)[0] == 0


def test_a_waiver_of_format_1_covers_its_whole_law_and_the_verdict_says_so(cli):
    waivers = ("--waivers", ROOT / "tests/stored/waivers-1/waivers.toml", "--scale", 0.3, "--seed", 0)
    status, output, _ = cli("certify", "mutant:fault-10-mul", "--law", "op.mul", *waivers)
    assert (status, output.endswith("most cases of op.mul, by waivers\n")) == (0, True)
    assert cli("certify", "mutant:fault-10-mul", "--law", "tape.graphs", *waivers)[0] == 1


def test_a_stored_waiver_of_format_2_is_read(cli):
    waivers = ("--in-process", "--waivers", ROOT / "tests/stored/waivers-2/waivers.toml")
    assert certified(cli, "HighRanks", "op.exp", scale=1, more=waivers)[0] == 0


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("exp: empty", "exp: emtpy", "did you mean 'exp: empty'"),
        ("exp: empty", "exp: zero", "does not have the traits"),
        ('["exp: empty"]', "[]", "at least one trait"),
        ("fails", "fail", "did you mean 'fails'"),
    ],
)
def test_a_bad_narrow_waiver_is_refused(cli, right, wrong, complaint):
    shutil.copytree(ROOT / "tests/stored/waivers-2", ".", dirs_exist_ok=True)
    Path("w.toml").write_text(Path("waivers.toml").read_text().replace(right, wrong))
    for flag in ("--waivers", "--write-waivers"):
        status, output, errors = cli("certify", "reference", flag, "w.toml")
        assert (status, output, complaint in errors) == (2, "", True), errors


@pytest.mark.slow
def test_workers_change_no_finding(cli):
    reports = [
        certified(cli, "HighRanks", "op.exp", "op.neg", "tape.graphs", more=("--jobs", jobs))[2]
        for jobs in (1, 2)
    ]
    for law in (law for report in reports for law in report["laws"]):
        del law["seconds"]
    assert reports[0] == reports[1]
    assert reports[0]["findings"]


def test_no_op_stands_in_for_one_with_more_operands_than_it_takes():
    nodes = (leaf([1, 2]), Node("neg", (0,)), Node("concat", (0, 1), {"axis": 0}))
    varied = list(variations.of_tape(TapeCase(nodes, (Backward(2),))))
    assert {case.nodes[-1].op for case in varied} == {"concat"}
    assert len({case.nodes[1].op for case in varied}) > 1


def test_new_waivers_pass_even_if_the_run_that_wrote_them_stopped_early(cli, monkeypatch):
    monkeypatch.setattr(Plan, "most_findings", property(lambda _: 1, lambda *_: None))
    _, output, report = certified(cli, "SqrtTooLargeToo", "op.sqrt", more=WRITING)
    assert (len(report["findings"]), "also waived: op.sqrt is not correct" in output) == (1, True)
    assert certified(cli, "SqrtTooLargeToo", "op.sqrt", more=WAIVING)[0] == 0


def test_a_wrong_dtype_does_not_count_against_repeating(cli):
    [law] = certified(cli, "ExpInFloat64AndInexact", "op.exp")[2]["laws"]
    assert (law["levels"]["correct"]["status"], law["levels"]["repeatable"]["failed"]) == ("failed", 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_a_case_with_the_faults_of_two_ops_does_not_make_one_finding_of_them(order):
    def finding(*traits):
        ops = [trait.partition(":")[0] for trait in traits]
        nodes = (leaf([0]), *(Node(op, (k,)) for k, op in enumerate(ops)))
        failure = Failure(TapeCase(nodes, (Backward(len(ops)),)), BackendFault(" and ".join(ops)))
        return Finding(ops[0], ops[0], Cause("correct", failure.manner, in_full(traits)), failure, failure)

    findings = [finding("exp: zero"), finding("neg: negative"), finding("exp: zero", "neg: negative")]
    assert [len(one.sightings) for one in grouped(findings[k] for k in order)] == [2, 1]
