import pytest

from support import assert_holds
from tapelaws.laws import select


@pytest.mark.parametrize("law", select(), ids=lambda law: law.id)
def test_law_holds(law, backend, backend_name):
    assert_holds(law, backend, examples=law.examples // (1 if backend_name == "cpu" else 2))
