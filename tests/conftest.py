import ctypes
import os
import platform
import sys

import ml_dtypes  # noqa: F401  (Tests name bfloat16 before tapelaws has met one.)
import pytest

from tapelaws import backends
from tapelaws.cli.main import main

os.environ.setdefault("KERAS_BACKEND", "torch")  # Under JAX, it compiles for each shape.


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--device")
    devices = [chosen] if chosen else ["cpu", "cuda-emulated"]
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", devices)
    if "backend_name" in metafunc.fixturenames:
        metafunc.parametrize("backend_name", [*devices, "reference"])


@pytest.fixture(autouse=True, scope="module")
def _freed_memory_is_given_back():
    """Or glibc keeps what NVRTC, XLA and the large cases once took, and a worker ends at over 2 GB."""
    yield
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture
def backend(backend_name):
    return backends.load(backend_name)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, request):
    """Runs the command in an empty folder, and gives its exit status, output and error output.

    Starting a process for each of hundreds of calls would take minutes. So a backend runs in this one, unless
    the test is marked `isolated` or asks for workers. For the same reason `certify` has no long axes, unless
    the test asks for them.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        is_apart = request.node.get_closest_marker("isolated") or {"--jobs", "--scheduler"} & set(words)
        if words[:1] in (["check"], ["certify"], ["run"], ["hunt"]) and not is_apart:
            words.insert(1, "--in-process")
        if words[:1] == ["certify"]:  # A later --size wins.
            words[1:1] = ["--size", "small"]
        status = main(words)
        return (status, *capsys.readouterr())

    yield run
    # A later test may give a file of its own the same name.
    for path in tmp_path.glob("*.py"):
        if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
            del sys.modules[path.stem]
