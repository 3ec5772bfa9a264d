import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import ROOT
from tapelaws.certify.scoreboard.entries import read_entries

STORED = ROOT / "tests/stored"
WRONG_IN_FLOAT32 = """
import numpy as np
from tapelaws.backends import from_ops

def gradients(forward, leaves, cotangents):
    [y], [g] = forward(*leaves), cotangents
    if any(y is x for x in leaves):
        return [y], [g if y is x else None for x in leaves]
    return [y], [-g * (2 if x.dtype == "float32" else 1) for x in leaves]

ops, limits = {"leaf": np.array, "neg": np.negative}, {"max_nodes": 2}
backend = from_ops("<b>&", ops, gradients, dtypes=["float32", "float64"], features=["seed"], limits=limits)
"""
AT_RANK_5 = WRONG_IN_FLOAT32.replace('x.dtype == "float32"', "len(set(x.shape)) == 5").replace(
    '"float64"]', '"float64", "float16"]'
)


def elements_of(path):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(Path(path).read_text())
    return found


def marks_in(path):
    return {(mark.law, mark.dtype): mark.status for mark in read_entries([Path(path)])[0].marks}


@pytest.fixture
def certify(cli):
    Path("mine.py").write_text(WRONG_IN_FLOAT32)
    return lambda backend, *more: cli("certify", backend, "--law=op.neg", "--scale=0.3", "--seed=0", *more)


def test_a_fault_marks_its_own_dtype_and_links_to_its_case(cli, certify):
    certify("mine:backend", "--json=a.json")
    certify("reference", "--json=b.json", "--dtype=float64")
    assert marks_in("a.json") == {("op.neg", "float32"): "failed", ("op.neg", "float64"): "passed"}
    assert marks_in("b.json") == {("op.neg", "float64"): "passed"}
    status, output, _ = cli("scoreboard", "a.json", "b.json", "--html=board.html")
    assert status == 0
    assert re.search(
        r"reverse mode, float32 +0 / 1 / 0\nreverse mode, float64 +1 / 0 / 0 +1 / 0 / 0\n", output
    )
    elements = elements_of("board.html")
    links, ids = ({one[key].lstrip("#") for _, one in elements if key in one} for key in ("href", "id"))
    assert links <= ids
    [link] = [link for link in links if link.startswith("finding-")]
    assert f'id="{link}"><h4>op.neg is not correct' in Path("board.html").read_text()
    assert not {"script", "link", "img", "b"} & {tag for tag, _ in elements}
    assert Path("failures/op.neg.correct.json").read_text().strip() in Path("board.html").read_text()


def test_each_op_that_one_fault_fails_links_to_a_case_of_its_own(cli):
    source = WRONG_IN_FLOAT32.replace('"neg": np.negative', '"neg": lambda x: 1 / 0, "exp": lambda x: 1 / 0')
    Path("mine.py").write_text(source)
    cli("certify", "mine:backend", "--law=op.neg", "--law=op.exp", "--scale=0.1", "--json=a.json")
    [entry] = read_entries([Path("a.json")])
    shown = {mark.row: json.loads(mark.faults[0].case)["nodes"][-1]["op"] for mark in entry.marks}
    assert (entry.findings, shown) == (1, {"neg": "neg", "exp": "exp"})


def test_a_fault_that_needs_no_dtype_leaves_none_passed(certify):
    """Only the narrowest wide dtype is put through the situation that shows it."""
    Path("mine.py").write_text(AT_RANK_5)
    certify("mine:backend", "--json=a.json", "--scale=1")
    marks = marks_in("a.json")
    assert (marks["op.neg", "float32"], marks["op.neg", "float64"]) == ("failed", "failed")
    assert "passed" not in marks.values()


def test_a_waived_dtype_has_not_passed(certify):
    certify("mine:backend", "--write-waivers=w.toml")
    assert certify("mine:backend", "--waivers=w.toml", "--json=a.json")[0] == 0
    assert marks_in("a.json") == {("op.neg", "float32"): "waived", ("op.neg", "float64"): "passed"}


def test_a_waiver_marks_its_dtypes_even_if_no_case_of_the_run_fails(certify):
    Path("mine.py").write_text(AT_RANK_5)
    certify("mine:backend", "--write-waivers=w.toml", "--scale=1")
    assert certify("mine:backend", "--waivers=w.toml", "--json=a.json", "--scale=0.01")[0] == 0
    assert json.loads(Path("a.json").read_text())["counts"]["waived"] == 0
    marks = marks_in("a.json")
    assert (marks["op.neg", "float32"], marks["op.neg", "float64"]) == ("waived", "waived")
    assert "passed" not in marks.values()


def test_a_waiver_marks_every_op_that_it_covers(cli):
    at_rank_5 = "lambda x: 1 / 0 if x.ndim == 5 else np.{}(x)"
    ops = f'"neg": {at_rank_5.format("negative")}, "stop_gradient": {at_rank_5.format("copy")}'
    source = WRONG_IN_FLOAT32.replace('"neg": np.negative', ops)
    sent = "g * 0 if np.signbit(y).tolist() == np.signbit(x).tolist() else -g"
    Path("mine.py").write_text(source.replace('-g * (2 if x.dtype == "float32" else 1)', sent))
    command = (
        "certify",
        "mine:backend",
        "--law=op.neg",
        "--law=op.stop_gradient",
        "--size=small",
        "--seed=0",
    )
    cli(*command, "--write-waivers=w.toml")
    assert Path("w.toml").read_text().count("[[waiver]]") == 1
    cli(*command, "--waivers=w.toml", "--json=a.json", "--scale=0.01")
    assert json.loads(Path("a.json").read_text())["counts"]["waived"] == 0
    assert set(marks_in("a.json").values()) == {"waived"}


def test_a_verdict_says_what_it_leaves_out_and_what_else_fails_it(cli, certify):
    certify("reference", "--json=a.json", "--dtype=float64", "--require=ordered")
    output = cli("scoreboard", "a.json", "--html=board.html")[1]
    assert re.search(r"not certified ordered +\d+ laws by --law, float32, bfloat16, float16\n", output)
    assert "<li>ordered was not checked" in Path("board.html").read_text()


def test_no_dtype_passes_in_a_law_that_stopped_early(certify, monkeypatch):
    monkeypatch.setattr(
        "tapelaws.checking.examining.Plan.most_findings", property(lambda _: 1, lambda *_: None)
    )
    certify("mine:backend", "--json=a.json")
    assert "passed" not in marks_in("a.json").values()


def test_a_law_that_failed_outside_its_own_cases_is_marked(certify):
    certify("reference", "--json=a.json", "--dtype=float32")
    document = json.loads(Path("a.json").read_text())
    document["laws"][0]["levels"]["correct"]["status"] = "failed"
    Path("a.json").write_text(json.dumps(document))
    assert marks_in("a.json") == {("op.neg", "float32"): "passed", ("op.neg", "any"): "failed"}


def test_stored_certificates_of_every_format_are_shown(cli):
    assert marks_in(STORED / "certificate-1.json") == {
        ("op.add", "any"): "failed",
        ("op.neg", "any"): "passed",
    }
    stored = sorted(STORED.glob("certificate-*.json"))
    status, output, _ = cli("scoreboard", *stored, stored[0], "--html=board.html")
    assert (status, len(stored), output.count("certificate-1.json")) == (0, 3, 4)
    assert "the second contribution" in Path("board.html").read_text()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"kind": "check"}, "no certificate"),
        ({"format": 5}, "upgrade"),
        ({"laws": [{"id": "op.neg"}]}, "laws[0]: the key 'levels' is missing"),
        ({"findings": []}, "no such finding"),
        ({}, "would be overwritten"),
    ],
)
def test_bad_input(cli, change, complaint):
    text = json.dumps(json.loads((STORED / "certificate-4.json").read_text()) | change)
    Path("a.json").write_text(text)
    status, output, errors = cli("scoreboard", "a.json", "--html=a.json")
    assert (status, output, errors.count("\n"), Path("a.json").read_text()) == (2, "", 1, text)
    assert complaint in errors


def test_a_certificate_has_its_findings_first_and_axes_on_its_histograms(certify):
    certify("mine:backend", "--html=a.html")
    page = Path("a.html").read_text()
    assert re.findall("<h2>(.*?)<", page)[:3] == ["Findings", "Levels", "Laws"]
    assert {"cases", "ulps", "0.5", "256"} <= set(
        re.findall("<text[^>]*>(.*?)<", page.partition('"bars"')[2])
    )
