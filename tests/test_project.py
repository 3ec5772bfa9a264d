"""The package list, the public names and the page of laws."""

import importlib
import tomllib

import pytest

from support import ROOT, python

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]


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


def test_the_generated_files_follow_the_registries():
    run = python(ROOT / "ci/generate.py", "--check")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "script",
    [
        "steering",
        "scaling",
        "detection",
        "false_alarms",
        "kernel_detection",
        "kernel_false_alarms",
        "wgsl_log",
    ],
)
def test_the_scripts_of_ci_can_be_imported(script):
    assert importlib.import_module(script).__doc__
