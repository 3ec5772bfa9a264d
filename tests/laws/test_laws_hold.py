import pytest
from hypothesis import settings

from support import assert_holds
from tapelaws import backends
from tapelaws.checking.given import as_test
from tapelaws.laws import select

pytestmark = pytest.mark.parametrize("law", select(), ids=lambda law: law.id)


def test_law_holds_on_the_engine(law, device):
    assert_holds(law, backends.load(device), examples=law.examples // (1 if device == "cpu" else 2))


def test_law_holds_on_the_reference_under_hypothesis(law):
    as_test(law, backends.load("reference"), settings(max_examples=30, derandomize=True, database=None))()
