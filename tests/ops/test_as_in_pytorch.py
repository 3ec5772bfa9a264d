"""Every op, over its fields, in float64: its value, gradients, tangent and Hessian-vector product."""

from dataclasses import replace

import numpy as np
import pytest

from tapelaws import backends
from tapelaws.checking.sampling import Sampler
from tapelaws.model import Backward
from tapelaws.ops.registry import computed
from tapelaws.strategies.directions import of_one_op
from tapelaws.strategies.scope import Scope

torch = pytest.importorskip("torch")
SCOPE = Scope(("float64",), features=("loss_options",), corners=False)
PYTORCH, ENGINE = backends.load("torch"), backends.load("cpu")


def tensors(case, result):
    leaves = [k for k, node in enumerate(case.nodes) if node.op == "leaf"]
    parts = [(k, slots[k]) for slots in (result.grads, result.hvp) for k in leaves]
    dense = [np.zeros(case.nodes[k].fields["value"].shape) if part is None else part for k, part in parts]
    return [result.values[-1], result.tangent, *dense]


@pytest.mark.parametrize("op", computed(), ids=lambda op: op.name)
def test_it_agrees_to_nine_digits(op):
    compared = 0
    for squared, index in np.ndindex(2, 12):
        case = Sampler(op.name, of_one_op(SCOPE, op.name, "hvp", squared), seed=0).drawn(index).case
        forward = replace(case.hvp, seed=None)
        case = replace(case, steps=(Backward(forward.output, case.hvp.seed),), jvp=forward)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # The fused one has neither.
            theirs = tensors(case, PYTORCH.run(case))
        if np.isfinite(theirs[0]).all():
            compared += 1
            for got, right in zip(tensors(case, ENGINE.run(case)), theirs, strict=True):
                np.testing.assert_allclose(got, right, rtol=1e-9, atol=1e-9, strict=True)
    assert compared >= 16
