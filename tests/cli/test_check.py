import json
import os
import pty
import re
import shlex
import subprocess
import sys
import termios
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import python
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.reports import Report, as_junit
from tapelaws.laws import select

FAILING = ("check", "--backend", "mutant:dropped_contribution", "--law", "backward.chain_rule", "--seed", 1)


def test_it_prints_each_law_with_its_case_count_and_leaves_no_file(tmp_path):
    run = python("-m", "tapelaws.cli", "check", "--examples", 3, "--seed", 0, cwd=tmp_path)
    assert (run.returncode, run.stderr, list(tmp_path.iterdir())) == (0, "", [])
    lines = re.findall(r"^ok +(\S+) +(\d+) cases", run.stdout, re.MULTILINE)
    assert [name for name, _ in lines] == [law.id for law in select()]
    assert min(int(count) for _, count in lines) == 3  # A law draws more while too few are judged.


def test_laws_lists_every_statement(cli):
    status, output, _ = cli("laws")
    assert status == 0
    assert [line.split(None, 1) for line in output.splitlines()] == [
        [law.id, law.statement] for law in select()
    ]


def test_a_failure_says_where_to_look_and_replays(cli):
    status, output, _ = cli(*FAILING, "--failures", "my failures")
    assert status == 1
    assert (
        """
  x = leaf 1.0;  a = x + x;  backward(a)
  first difference: gradient of x (node 0), element 0
    expected 2.0 (40000000)   got 1.0 (3f800000)
  looks like: the second contribution of `x + x` is missing
"""
        in output
    )
    _, *replay = shlex.split(re.search("replay: (.*)", output)[1])
    assert json.loads(cli(*replay)[1])["grads"][0]["hex"] == "3f800000"
    assert json.loads(cli(*replay[:2])[1])["grads"][0]["hex"] == "40000000"


@pytest.mark.parametrize(
    ("mutant", "law", "guess"),
    [
        ("mul_flushes_to_zero", "value.mul", "flushed to zero"),
        ("first_added_to_zero", "slot.first_moves_in", "the sign of a zero"),
        ("absent_reads_zeros", "structure.newer_nodes_get_nothing", "no gradient at all"),
        ("fused_multiply_add", "value.matmul", "rounded in another order"),
    ],
)
def test_a_failure_guesses_its_cause(cli, mutant, law, guess):
    assert guess in cli("check", "--backend", f"mutant:{mutant}", "--law", law, "--seed", 1)[1]


def test_an_earlier_counterexample_is_not_overwritten(cli):
    earlier = Path("failures/backward.chain_rule.json")
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    assert "failures/backward.chain_rule.2.json" in cli(*FAILING)[1]
    assert "failures/backward.chain_rule.2.json" in cli(*FAILING)[1]
    assert earlier.read_text() == "earlier"


def test_a_failure_is_still_shown_if_its_case_cannot_be_saved(cli):
    Path("failures").touch()
    status, output, _ = cli(*FAILING)
    assert status == 1
    assert "first difference" in output
    assert "the case is not saved" in output


def test_a_seed_repeats_a_run_in_another_process(tmp_path):
    def failure(seed, laws, hash_seed):
        arguments = (
            "check",
            "--backend",
            "mutant:pairwise_sum",
            "--law",
            laws,
            "--seed",
            seed,
            "--json",
            "r.json",
        )
        python("-m", "tapelaws.cli", *arguments, cwd=tmp_path, PYTHONHASHSEED=hash_seed)
        [law] = [
            law
            for law in json.loads((tmp_path / "r.json").read_text())["laws"]
            if law["id"] == "sum.strict_order"
        ]
        return law["cases"], law["failure"]["case"]

    assert failure(5, "sum.strict_order", "1") == failure(5, "sum.*", "2")


def test_reports(cli):
    assert cli(*FAILING, "--law", "slot.first*", "--json", "out/r.json", "--junit", "out/r.xml")[0] == 1
    report = json.loads(Path("out/r.json").read_text())
    assert (report["format"], report["seed"], report["passed"]) == (1, 1, False)
    failed, passed = report["laws"]
    assert (passed["status"], passed["cases"], passed["failure"]) == ("passed", 100, None)
    assert failed["failure"]["case"] == json.loads(Path("failures/backward.chain_rule.json").read_text())
    suite = ElementTree.parse("out/r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [test.findtext("failure") for test in suite.iter("testcase")] == [
        failed["failure"]["message"],
        None,
    ]


def test_any_text_stays_text_in_junit():
    law = select()[0]
    xml = as_junit(Report("<b>", 0, [Outcome(law.id, {})], {law.id: "]]></failure>\x00\x1b&"}))
    assert ElementTree.fromstring(xml).findtext(".//failure") == r"]]></failure>\x00\x1b&"


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "tapelaws.cli", "check", "--law", "value.relu", "--examples", "7"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, cwd=tmp_path)
    assert b"0/1" in os.read(ours, 4096)
    assert b"0/1" not in run.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "--backend", "cpus"], "did you mean 'cpu'"),
        (["check", "--backend", "mutant:pairwise"], "did you mean 'pairwise_sum'"),
        (["check", "--law", "sweep.chainrule"], "did you mean 'sweep.chain_rule'"),
        (["check", "--law", "vjp.*", "--law", "vjp"], "did you mean 'vjp.*'"),
        (["check", "--examples", "0"], "1 or more"),
        (["check", "--seed", "x"], "--seed"),
        (["check", "--json", "."], "it is a folder"),
        (["check", "--json", "r", "--junit", "r"], "the same file"),
        (["chek"], "did you mean 'check'"),
        ([], "COMMAND"),
    ],
)
def test_bad_arguments_get_one_line_and_exit_2(cli, arguments, cause):
    status, output, error = cli(*arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_a_long_vector_is_shrunk_to_the_element_that_fails(cli):
    _, output, _ = cli(
        "check", "--backend", "mutant:tanh_saturates_early", "--law", "edges.functions", "--seed", 1
    )
    assert re.search(r"x = leaf -?[78]\.\d+;  a = tanh\(x\)", output), output


def test_the_ops_are_listed_with_their_arguments(cli):
    status, output, _ = cli("laws", "--ops")
    assert (status, "\nsum(x, axes=None, keepdims=False): " in output) == (0, True)
    assert cli("laws", "--ops", "--certify")[0] == 2
