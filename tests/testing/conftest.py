import pytest

from tapelaws.testing import assert_correct


@pytest.fixture
def check(tmp_path):
    """`assert_correct`, with its scripts in a folder of the test's own."""

    def run(*arguments, **options):
        print(report := assert_correct(*arguments, failures=tmp_path, **options))
        return report

    return run


@pytest.fixture
def failure(check):
    """The text of the failure that the check must give."""

    def run(*arguments, **options):
        with pytest.raises(AssertionError) as raised:
            check(*arguments, **options)
        return str(raised.value)

    return run
