import json
import shlex
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT
from tapelaws.backends.pipe import Pipe
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.shrinking import Shrinker
from tapelaws.checking.subject import Subject
from tapelaws.formats.case_json import encode_case


def program(fault):
    return shlex.join([sys.executable, str(Path(__file__).with_name("planted_program.py")), fault])


def keys_of(records):
    return {key for record in records for key in record}


def statuses(level="correct"):
    return {
        law["id"]: law["levels"][level]["status"] for law in json.loads(Path("r.json").read_text())["laws"]
    }


@pytest.fixture
def few_restarts(monkeypatch):
    """Each death or hang costs a new process, so a finding is hardly shrunk, and not varied."""
    monkeypatch.setattr("tapelaws.checking.shrinking.BUDGET", 2000)
    monkeypatch.setattr(Shrinker, "traits_needed", lambda *_: frozenset(["mul"]))
    monkeypatch.setattr(Shrinker, "control", lambda *_: None)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("dies", "signal 11"),
        pytest.param("hangs", "no answer in 2 s", marks=pytest.mark.slow),
        ("chatters", "debug: mul"),
        ("refuses", "refused this valid case"),
        ("garbles", "values: expected a list"),
        ("shortens", "0 values"),
    ],
)
def test_a_fault_is_a_finding_and_the_run_goes_on(cli, few_restarts, fault, complaint):
    laws = ["--law", "op.mul", "--law", "rule.sgd", "--scale", 0.1, "--timeout", 2]
    status, output, _ = cli("certify", "--command", program(fault), *laws, "--json", "r.json")
    assert (status, statuses()) == (1, {"op.mul": "failed", "rule.sgd": "passed"})
    assert complaint in output.partition("op.mul is not correct")[2]
    assert ("last words" in output) == (fault in ("dies", "hangs", "chatters"))
    assert '"mul"' in Path("failures/op.mul.correct.json").read_text()


@pytest.mark.slow
def test_a_hang_does_not_shrink_to_a_case_that_is_only_slow(cli, few_restarts, monkeypatch):
    monkeypatch.setattr("tapelaws.backends.remote.SHRINKING_MARGIN", 0)
    with closing(Pipe(program("hangs_once"), timeout=2)) as pipe:
        plan = Plan(1, most_findings=1)
        [finding] = run_law(law_of_certify("op.mul"), Subject(pipe), plan).findings
    assert encode_case(finding.shrunk.case) == json.loads(Path("hung").read_text())


def test_a_program_that_dies_on_every_case_still_gets_its_reports(cli):
    command = """read x; echo '{"name": "x", "ops": ["leaf", "add"]}'; read x; exit 3"""
    status, output, _ = cli("certify", "--command", command, "--law", "op.add", "--html", "r.html")
    assert (status, "exited with status 3" in output, "<svg" in Path("r.html").read_text()) == (1, True, True)


def test_the_replay_command_replays(cli):
    output = cli("certify", "--command", program("refuses"), "--law", "op.mul")[1]
    [replay] = [line for line in output.splitlines() if "replay: " in line]
    status, answer, _ = cli(*shlex.split(replay)[2:])
    assert (status, list(json.loads(answer))) == (2, ["refused"])


def test_what_is_declined_is_not_covered_and_does_not_pass(cli):
    status, output, _ = cli(
        "certify", "--command", program("declines"), "--law", "op.mul", "--json", "r.json"
    )
    assert (status, statuses()) == (1, {"op.mul": "not covered"})
    assert "nothing was checked" in output
    assert " declined)" in output


@pytest.mark.slow
def test_only_what_hello_lists_is_sent(cli):
    assert cli("certify", "--command", program("log"), "--scale", 0.3)[0] == 0
    requests = [json.loads(line) for line in Path("requests").read_text().splitlines()]
    tapes, runs, reads = (
        [one for one in requests if one["kind"] == kind] for kind in ("tape", "optimizer", "shards")
    )
    nodes = [node for tape in tapes for node in tape["nodes"]]
    assert {node["op"] for node in nodes} == {"leaf", "add", "mul", "sum"}
    assert keys_of(nodes) == {"op", "args", "value", "axes", "keepdims"}
    assert {tuple(tuple(step) for step in tape["backward"]) for tape in tapes} == {(("output",),)}
    assert {one["dtype"] for one in tapes + runs} == {"float32"}
    assert keys_of(runs) == {"format", "kind", "dtype", "rule", "dialect", "options", "params", "steps"}
    assert keys_of(part for run in runs for part in (run["options"], *run["steps"])) == {"lr", "grads"}
    assert keys_of(reads) == {
        "format",
        "kind",
        "path",
        "layout",
        "batch_size",
        "seq_length",
        "wrap",
        "batches",
    }


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("no-such-program", "not found"),
        ("true", "status 0"),
        ("sleep 100", "no answer"),
        ("echo hello", "not JSON"),
        ("echo {}", "'name' is missing"),
        ("""echo '{"name": "x", "ops": ["addd"]}'""", "did you mean 'add'"),
    ],
)
def test_no_hello_is_exit_2(cli, command, complaint):
    status, output, errors = cli("certify", "--command", command, "--timeout", 0.3)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors


def test_a_backends_text_stays_text(cli):
    reports = ["--html", "r.html", "--junit", "r.xml", "--json", "r.json"]
    output = cli("certify", "--command", program("refuses"), "--law", "op.mul", *reports)[1]
    assert "\x1b" not in output
    assert "<script>" in ElementTree.parse("r.xml").find(".//failure").text
    assert "<script>" in json.loads(Path("r.json").read_text())["backend"]["name"]
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(Path("r.html").read_text())
    assert {"svg", "table"} <= tags
    assert not {"script", "link", "src"} & tags


@pytest.mark.slow
def test_the_c_example_is_bitwise(cli):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off"]
    subprocess.run(["cc", *flags, ROOT / "examples/pipe_backend.c", "-o", "example"], check=True)
    status, output, _ = cli("certify", "--command", "./example", "--require", "bitwise", "--seed", 0)
    assert status == 0, output
    assert "one fold, ascending" in output
