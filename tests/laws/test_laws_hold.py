import math

import pytest
from hypothesis import settings

from support import assert_holds
from tapelaws import backends
from tapelaws.checking.given import as_test
from tapelaws.laws import select
from tapelaws.ops.registry import OPS

pytestmark = pytest.mark.parametrize("law", select(), ids=lambda law: law.id)


def test_law_holds_on_the_engine(law, device):
    """A share of a default run. It is small where the law meets no kernel that others do not."""
    op = OPS.get(law.id.partition(".")[2])
    is_indirect = law.id.startswith(("meaning", "calculus")) or (op and not op.has_kernel)
    share = (1 / 3 if device == "cpu" else 1 / 8) / (3 if is_indirect else 1)
    assert_holds(law, backends.load(device), examples=math.ceil(law.examples * share))


def test_law_holds_on_the_reference_under_hypothesis(law):
    as_test(law, backends.load("reference"), settings(max_examples=8, derandomize=True, database=None))()
