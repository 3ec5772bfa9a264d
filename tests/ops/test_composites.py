"""A composite that has a kernel has the bits of its expansion."""

import pytest

from support import assert_holds
from tapelaws import backends
from tapelaws.engine import composites
from tapelaws.laws import select
from tapelaws.ops.registry import computed

FUSED = [op for op in computed() if op.is_fused]


@pytest.mark.parametrize("op", FUSED, ids=lambda op: op.name)
def test_its_expansion_obeys_its_laws(op, device, monkeypatch):
    expanded, expand = [], composites.expanded
    monkeypatch.delitem(composites.KERNELS, op)
    monkeypatch.setattr(composites, "expanded", lambda *given: expanded.append(given[1]) or expand(*given))
    for law in select(f"value.{op.name}", f"vjp.{op.name}"):
        assert_holds(law, backends.load(device), examples=25)
    assert op in expanded


def test_the_records_say_which_ops_have_kernels():
    assert [op for op in computed() if op.has_kernel != (op in composites.KERNELS)] == []
