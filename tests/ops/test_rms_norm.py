from functools import partial

import pytest

from support import assert_as_in_pytorch
from tapelaws import ops


@pytest.mark.parametrize("fields", [{}, {"eps": 0.25}])
def test_it_is_pytorchs(fields, device):
    def theirs(x, weight):
        return pytest.importorskip("torch").rms_norm(x, [5], weight, fields.get("eps", 1e-6))

    assert_as_in_pytorch(partial(ops.rms_norm, **fields), theirs, (2, 3, 5), (5,), device=device)
