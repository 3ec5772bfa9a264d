import pytest

from tapelaws import backends
from tapelaws.cli.main import main


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--device")
    devices = [chosen] if chosen else ["cpu", "cuda-emulated"]
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", devices)
    if "backend_name" in metafunc.fixturenames:
        metafunc.parametrize("backend_name", [*devices, "reference"])


@pytest.fixture
def backend(backend_name):
    return backends.load(backend_name)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives its exit status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
