"""Wheels without the engine, and what installing us does to pytest."""

import zipfile

import pytest

from support import ROOT, python


def built(folder, **environment):
    pytest.importorskip("scikit_build_core")
    options = ("--no-build-isolation", "--no-deps", "--verbose", "--wheel-dir", folder)
    return python("-m", "pip", "wheel", *options, ROOT, **environment)


@pytest.mark.parametrize("environment", [{"TAPELAWS_NO_ENGINE": "1"}, {"CXX": "no-such-compiler"}], ids=str)
def test_a_wheel_without_the_engine_has_all_the_rest(tmp_path, environment):
    run = built(tmp_path, **environment)
    assert run.returncode == 0, run.stderr
    [wheel] = tmp_path.glob("*.whl")
    assert wheel.name.endswith("py3-none-any.whl") or "without its engine" in " ".join(run.stderr.split())
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"tapelaws/certify/reports/page.css", "tapelaws/engine/__init__.py"} <= set(names)
    assert not [name for name in names if name.endswith(".so")]


def test_a_compile_error_fails_the_build(tmp_path):
    run = built(tmp_path, CXXFLAGS="-include no-such-header.h")
    assert (run.returncode, "no-such-header.h" in run.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_the_plugin_loads_without_the_names_that_pytest_6_lacks():
    run = python(
        "-c", "import pytest; del pytest.Parser, pytest.Config; import tapelaws.certify.pytest_plugin"
    )
    assert run.returncode == 0, run.stderr
