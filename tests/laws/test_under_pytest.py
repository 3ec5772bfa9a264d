"""`pytest --tapelaws-check`, as a user of Hypothesis expects it to behave."""

import re
from pathlib import Path

import pytest

from support import ROOT, python

PROFILE = "from hypothesis import settings\nsettings.register_profile('brief', max_examples=10)\n"
MUTANT = ("--tapelaws-check", "mutant:neg_from_zero", "-k", "value.neg")


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CI", raising=False)  # There, Hypothesis keeps no database.
    Path("conftest.py").write_text(PROFILE)
    return lambda *arguments: python("-m", "pytest", "-q", *arguments)


def test_the_documented_line_takes_a_profile_and_shows_statistics(run_pytest):
    [line] = re.findall(
        "^pytest (--tapelaws-check .*)", (ROOT / "docs/checking.md").read_text(), re.MULTILINE
    )
    more = ("-k", "vjp.tanh", "--hypothesis-profile", "brief", "--hypothesis-show-statistics")
    run = run_pytest(*line.split(), *more)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "vjp.tanh[cpu]" in run.stdout
    assert "max_examples=6" in run.stdout


@pytest.mark.slow
def test_a_failure_is_explained_and_replayed_from_the_database(run_pytest):
    first = run_pytest(*MUTANT, "--hypothesis-show-statistics")
    assert (first.returncode, "only the sign of a zero is wrong" in first.stdout) == (1, True), first.stdout
    again = run_pytest(*MUTANT, "--hypothesis-show-statistics")
    assert ["during reuse phase" in run.stdout for run in (first, again)] == [False, True]


@pytest.mark.slow
def test_a_seed_fixes_the_cases(run_pytest):
    def cases(seed):
        options = ("--hypothesis-profile", "brief", "--hypothesis-verbosity", "verbose", "-s")
        run = run_pytest("--tapelaws-check", "cpu", "-k", "value.neg", "--hypothesis-seed", seed, *options)
        return re.findall("array\\(.*", run.stdout)

    assert cases(1) == cases(1) != cases(2)


def test_only_our_backends_are_taken(run_pytest):
    run = run_pytest("--tapelaws-check", "cpuu")
    assert (run.returncode, "did you mean 'cpu'" in run.stderr) == (4, True)
