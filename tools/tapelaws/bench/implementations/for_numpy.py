"""NumPy, for the work that needs no gradient."""

import math
from types import SimpleNamespace

import numpy as np

from tapelaws.bench.implementations.base import Implementation, Trial
from tapelaws.bench.workloads import Formula, Workload
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Array


def _gelu(x: Array) -> Array:
    y: Array = x * x
    y *= 0.044715 * math.sqrt(2 / math.pi)
    y += math.sqrt(2 / math.pi)
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


def _softmax(x: Array) -> Array:
    y: Array = x - x.max(-1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(-1, keepdims=True)
    return y


OPS = SimpleNamespace(
    exp=np.exp,
    log=np.log,
    tanh=np.tanh,
    relu=lambda x: np.maximum(x, 0),
    gelu=_gelu,
    softmax=_softmax,
    transpose=lambda x, axes: np.ascontiguousarray(x.transpose(axes)),
    sum=lambda x, axes: x.sum(axes),
    max=lambda x, axes: x.max(axes),
    matmul_nt=lambda x, weight: x @ weight.T,
)


class NumpyImplementation(Implementation):
    def trial(self, workload: Workload) -> Trial:
        if not (isinstance(workload, Formula) and workload.timed == "forward"):
            raise Unsupported("it has no gradients or optimizers")
        inputs = workload.inputs()
        return Trial(lambda: workload.function(OPS, *inputs))
