"""The package list, the public names and the docs."""

import importlib
import re
import shlex
import tomllib

import pytest

from support import ROOT, python

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_every_package_is_shipped_typed_and_layered():
    folders = {path.parent for path in ROOT.glob("*/tapelaws/*/__init__.py")}
    assert {ROOT / folder for folder in SETTINGS["scikit-build"]["wheel"]["packages"].values()} == folders
    assert set(SETTINGS["importlinter"]["root_packages"]) == {f"tapelaws.{folder.name}" for folder in folders}
    assert all((folder / "py.typed").exists() for folder in folders)
    assert not list(ROOT.glob("*/tapelaws/__init__.py"))


@pytest.mark.parametrize(
    "line",
    (ROOT / "tests/stored/public-names.txt").read_text().splitlines(),
    ids=lambda line: line.split()[0],
)
def test_the_public_names_are_those_on_record(line):
    module, *names = line.split()
    assert sorted(importlib.import_module(module).__all__) == names


def test_the_law_page_follows_the_registry():
    run = python(ROOT / "ci/law_page.py", "--check")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path):
    run = python("-c", "\n".join(blocks(page, "python")), cwd=tmp_path)
    assert run.returncode == 0, run.stderr


def test_the_cases_in_the_docs_run(cli, tmp_path):
    cases = [block for page in PAGES for block in blocks(page, "json") if '"kind"' in block]
    assert cases
    for case in cases:
        (tmp_path / "case.json").write_text(case)
        assert cli("run", "case.json")[0] == 0


def test_the_failure_in_the_readme_is_real(cli):
    [session] = blocks(ROOT / "README.md", "console")
    command, shown = session.split("\n", 1)
    assert shown in cli(*shlex.split(command)[2:])[1]
