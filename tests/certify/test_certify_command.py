import json
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT, assert_fits_jenkins, python

FAULTY = ["mutant:fault-7-mul", "--law", "op.mul", "--seed", 0]
WAIVER = '[[waiver]]\nlaw = "op.mul"\nreason = "known"\nwitness = "failures/op.mul.correct.json"\n'


def test_our_engine_is_bitwise_in_everything(cli):
    status, output, _ = cli(
        "certify", "cpu", "--require", "bitwise", "--scale", 0.05, "--seed", 0, "--json", "r.json"
    )
    report = json.loads(Path("r.json").read_text())
    assert status == 0, output
    assert {level["status"] for law in report["laws"] for level in law["levels"].values()} == {"passed"}
    assert report["profiles"] == ["strict", "fast"]
    assert {"seed", "hardware", "cases"} <= set(report)
    assert {"tapelaws", "numpy"} <= set(report["versions"])


def test_a_failure_is_shrunk_located_and_measured(cli):
    status, output, _ = cli("certify", *FAULTY, "--junit", "r.xml")
    assert status == 1
    assert re.search(r"first difference: gradient of . \(node \d\), element 0\n.*\n +off by ", output)
    assert len(json.loads(Path("failures/op.mul.correct.json").read_text())["nodes"]) == 3
    assert ElementTree.parse("r.xml").getroot().get("failures") == "1"


@pytest.mark.parametrize(
    ("mutant", "law", "highest", "next_level"),
    [
        ("fault-13-sum", "op.sum", "correct", "repeatable"),
        ("consumers_reversed", "tape.order", "repeatable", "ordered"),
        ("div_by_reciprocal", "op.div", "ordered", "bitwise"),
    ],
)
@pytest.mark.slow
def test_each_level_can_fail_alone(cli, mutant, law, highest, next_level):
    arguments = ["certify", f"mutant:{mutant}", "--law", law, "--law", "tape.order", "--seed", 0, "--require"]
    assert cli(*arguments, highest)[0] == 0
    status, output, _ = cli(*arguments, next_level)
    assert status == 1
    assert f"{law} is not {next_level}" in output


def test_a_waiver_holds_until_its_witness_passes(cli):
    assert cli("certify", *FAULTY)[0] == 1
    Path("w.toml").write_text(WAIVER.replace("\n", "\r\n"), encoding="utf-16")
    status, output, _ = cli("certify", *FAULTY, "--waivers", "w.toml")
    assert (status, "with waivers" in output) == (0, True)
    status, output, _ = cli("certify", "reference", "--law", "op.mul", "--waivers", "w.toml")
    assert (status, "is stale" in output) == (1, True)


def test_a_stored_waiver_of_format_1_is_read(cli):
    assert cli("certify", *FAULTY, "--waivers", ROOT / "tests/stored/waivers-1/waivers.toml")[0] == 0


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('"op.mul"', '"op.mull"', "did you mean 'op.mul'"),
        ('"op.mul"', '"rule.sgd"', "no case of rule.sgd"),
        ("reason", "reasons", "did you mean 'reason'"),
        ('"known"', '" "', "needs a reason"),
        ("failures/", "nowhere/", "cannot read"),
        ("[[waiver]]", "[[waiver]", "not TOML"),
        ("[[waiver]]", "format = 3\n[[waiver]]", "format 3"),
    ],
)
def test_a_bad_waiver_is_refused(cli, right, wrong, complaint):
    shutil.copytree(ROOT / "tests/stored/waivers-1", "failures")
    Path("w.toml").write_text(WAIVER.replace(right, wrong))
    status, output, errors = cli("certify", *FAULTY, "--waivers", "w.toml")
    assert (status, output) == (2, "")
    assert complaint in errors


def test_a_corpus_record_that_names_shards_by_path_is_refused_and_not_held_against_the_backend(cli):
    reading = {"layout": "u32", "batch_size": 1, "seq_length": 1, "wrap": False, "batches": 1}
    record = {"law": "shards.u32", "case": {"kind": "shards", "path": "a.bin", **reading}}
    Path("a.bin").write_bytes(bytes(16))
    Path("corpus").mkdir()
    Path("corpus/one.json").write_text(json.dumps(record))
    status, _, errors = cli("certify", "reference", "--law", "shards.u32", "--corpus", "corpus")
    assert (status, "it is no case of shards.u32" in errors) == (2, True)


OTHER_DIALECT = """
from dataclasses import replace
from tapelaws.backends import load
from tapelaws.model import Hello
class Backend:
    def hello(self):
        return Hello("optax in disguise", rules={"rmsprop": ("lr", "eps")})
    def run(self, case):
        return load("reference").run(replace(case, spec=replace(case.spec, dialect="optax")))
"""


@pytest.fixture
def module(monkeypatch, tmp_path):
    """Writes the module `mine` into the current folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    return (tmp_path / "mine.py").write_text


def test_another_dialect_is_named(cli, module):
    module(OTHER_DIALECT)
    status, output, _ = cli("certify", "mine:Backend", "--seed", 0)
    assert status == 1
    assert "fails the dialect torch, but fits the dialect optax" in output


def test_an_entry_point_and_a_backend_of_dicts(cli, module, monkeypatch, tmp_path):
    module("""
import json
from tapelaws.backends import load, serving
class Backend:
    def hello(self):
        return {"name": "dicts", "ops": ["leaf", "neg"]}
    def run(self, case):
        return next(serving.served(load("reference"), [json.dumps(case).encode()]))
""")
    (record := tmp_path / "mine-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[tapelaws.backends]\nplugged = mine:Backend\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "dicts is certified correct" in cli("certify", "plugged")[1]
    assert "ordered was not checked" in cli("certify", "plugged", "--require", "ordered")[1]


def test_the_tutorial(cli, module):
    pytest.importorskip("torch")
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/certifying.md").read_text(), re.DOTALL)[1]
    module(source)
    status, output, _ = cli("certify", "mine:backend", "--law", "op.mul", "--seed", 0)
    assert (status, "is missing" in output) == (1, True)
    Path("mended.py").write_text(source.replace("b.detach()", "b"))
    assert cli("certify", "mended.py:backend", "--scale", 0.3, "--seed", 0)[0] == 0


def test_the_python_example_is_correct(cli, module):
    assert cli("certify", f"{ROOT}/examples/tiny_autodiff.py:backend", "--scale", 0.3, "--seed", 0)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either"),
        (["cpu", "--command", "true"], "not both"),
        (["torhc"], "did you mean 'torch'"),
        (["nowhere:backend"], "No module named 'nowhere'"),
        (["math:pi"], "is no backend"),
        (["cpu", "--law", "op.addd"], "did you mean 'op.add'"),
        (["cpu", "--device", "cuda"], "torch"),
        (["cpu", "--json", "r", "--html", "r"], "same file"),
    ],
)
def test_bad_arguments(cli, module, arguments, complaint):
    status, output, errors = cli("certify", *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors


def run_pytest(folder, *arguments):
    return python("-m", "pytest", *arguments, cwd=folder)


@pytest.mark.parametrize("workers", [[], ["-n", 2]])
def test_the_pytest_plugin(tmp_path, workers):
    (tmp_path / "test_own.py").write_text("def test_mul_of_their_own(): pass")
    reports = (
        "--tapelaws-json=r.json",
        "--tapelaws-junit=r.xml",
        "--tapelaws-html=r.html",
        "--junitxml=own.xml",
    )
    options = ("--tapelaws-backend", FAULTY[0], "--tapelaws-scale=0.3", "--tapelaws-size=small", *reports)
    run = run_pytest(tmp_path, *options, "-k", "op.add or op.mul or own", *workers)
    assert "1 failed, 2 passed" in run.stdout, run.stdout + run.stderr
    assert "op.mul is not correct" in run.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    statuses = {law["id"]: law["levels"]["correct"]["status"] for law in report["laws"]}
    assert (statuses, report["scale"]) == ({"op.add": "passed", "op.mul": "failed"}, 0.3)
    assert all("op.mul is not correct" in (tmp_path / name).read_text() for name in ("r.xml", "r.html"))
    assert_fits_jenkins(tmp_path / "r.xml")
    assert_fits_jenkins(tmp_path / "own.xml")


@pytest.mark.parametrize(
    ("ending", "workers", "status"), [("os._exit(1)", 2, 1), ("raise KeyboardInterrupt", 0, 2)]
)
def test_the_pytest_plugin_leaves_no_report_that_lacks_a_law(tmp_path, ending, workers, status):
    (tmp_path / "r.json").write_text("an older one")
    (tmp_path / "conftest.py").write_text(
        f"import os\ndef pytest_runtest_call(item):\n    if item.name == 'op.neg': {ending}"
    )
    options = ("--tapelaws-backend=reference", "--tapelaws-scale=0.05", "--tapelaws-json=r.json")
    run = run_pytest(tmp_path, *options, "-k", "op.add or op.neg", "-n", workers)
    assert (run.returncode, (tmp_path / "r.json").exists()) == (status, False)
    assert "no report was written, since there is no result of op." in run.stdout


def test_a_law_that_is_marked_as_an_expected_failure_does_not_fail_pytest(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_itemcollected(item): item.add_marker('xfail')")
    run = run_pytest(tmp_path, "--tapelaws-backend", FAULTY[0], "--tapelaws-scale=0.3", "-k", "op.mul")
    assert (run.returncode, "1 xfailed" in run.stdout) == (0, True)


def test_the_pytest_plugin_fails_if_every_chosen_law_is_skipped(tmp_path):
    run = run_pytest(
        tmp_path, f"--tapelaws-backend={ROOT}/examples/tiny_autodiff.py:backend", "-k", "op.conv"
    )
    assert (run.returncode, "tapelaws: nothing was checked" in run.stdout) == (1, True)


@pytest.mark.slow
def test_the_pytest_plugin_skips_waives_and_refuses(tmp_path):
    waivers = f"--tapelaws-waivers={ROOT}/tests/stored/waivers-1/waivers.toml"
    run = run_pytest(tmp_path, "--tapelaws-backend", FAULTY[0], waivers, "-k", "op.mul")
    assert (run.returncode, "1 xfailed" in run.stdout) == (0, True)
    run = run_pytest(tmp_path, f"--tapelaws-backend={ROOT}/examples/tiny_autodiff.py:backend", "-k", "rule")
    assert "12 skipped" in run.stdout
    run = run_pytest(tmp_path, "--tapelaws-command", """echo '{"name": "x"}'""")
    assert (run.returncode, "nothing would be checked" in run.stderr) == (pytest.ExitCode.USAGE_ERROR, True)
