import pytest

from inputs.samples import contents


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def error(cli):
    """Gives the one line of a command that must exit with 2, and must change no file."""

    def run(*arguments):
        before = contents()
        status, _, errors = cli(*arguments)
        assert (status, errors.count("\n")) == (2, 1), errors
        assert contents() == before
        return errors

    return run
