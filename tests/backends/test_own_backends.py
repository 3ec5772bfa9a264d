"""Loading a user's backend, and what a table of ops says to a case that it cannot run."""

import sys

import pytest

from support import ROOT, f32, leaf
from tapelaws import backends
from tapelaws.model import Node, TapeCase, Unavailable, Unsupported

SOURCE = """
class Backend:
    def hello(self): return {"name": "%s"}
    def run(self, case): return {"unsupported": "anything"}
"""


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("file", ["namesake.py", "json.py", "version.2.py"])
def test_a_path_leads_to_that_file_whatever_else_has_its_name(tmp_path, file):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / file).write_text(SOURCE % name)
        assert backends.load(f"{tmp_path / name / file}:Backend").hello().name == name
    with pytest.raises(Unavailable, match="No such file"):
        backends.load(f"{tmp_path / file}:Backend")


@pytest.mark.parametrize(
    ("case", "lacking"),
    [
        (TapeCase((Node("leaf", fields={"value": f32([1, 2]), "shape": (2, 1)}),)), "shape"),
        (TapeCase((leaf([1]),), dense_grads=True), "dense_grads"),
    ],
)
def test_a_feature_that_is_not_listed_is_not_ignored(case, lacking):
    with pytest.raises(Unsupported, match=lacking):
        backends.load(f"{ROOT}/examples/tiny_autodiff.py:backend").run(case)
