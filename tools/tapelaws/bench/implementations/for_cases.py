"""Any backend, which is given each workload as one tape case, to record, sweep and answer."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from tapelaws.backends.foreign import InProcess
from tapelaws.backends.opening import Address
from tapelaws.bench.implementations.base import Implementation, Methods, Trial
from tapelaws.bench.workloads import Formula, Gpt, History, Mlp, Results, Workload
from tapelaws.drivers import gpt
from tapelaws.formats.case_json import encode_case
from tapelaws.model.backend import Hello
from tapelaws.model.cases import Backward, Node, TapeCase, TapeResult
from tapelaws.model.refusals import BackendFault, Unsupported
from tapelaws.model.tensors import Array
from tapelaws.ops import Tensor
from tapelaws.ops.tracing import Tracer

TOLERANCE = 1e-3


class CaseImplementation(Implementation):
    def __init__(self, address: Address) -> None:
        self._opened = ExitStack()
        # An implementation already has a process to itself, and its time must not include a pipe.
        self._backend = self._opened.enter_context(replace(address, in_process=True).opened())
        self._hello = self._backend.hello()

    def versions(self) -> dict[str, str]:
        return dict(self._hello.versions)

    def close(self) -> None:
        self._opened.close()

    def trial(self, workload: Workload) -> Trial:
        case = case_of(workload)
        lacking = sorted({node.op for node in case.nodes} - set(self._hello.ops))
        if lacking := lacking + ["float32"] * ("float32" not in self._hello.dtypes):
            raise Unsupported(f"it lacks {', '.join(lacking)}")
        read = partial(_read, case)
        if not isinstance(self._backend, InProcess):
            return _CaseTrial(lambda: self._backend.run(case), read)
        # Copying the case and checking the answer protect us, so they are no part of the backend's time.
        own, copies = self._backend.backend, list[Any]()
        copied = deepcopy if isinstance(own.hello(), Hello) else encode_case
        return _CaseTrial(
            lambda: own.run(copies.pop()),
            lambda _: read(self._backend.run(case)),
            lambda: copies.append(copied(case)),
        )


class _CaseTrial(Trial):
    def first_calls(self, workload: Workload) -> tuple[Results, float]:
        return super().first_calls(_Sweep(workload.name, workload.about))


class _Sweep(Workload):
    def results(self, history: History) -> Results:
        return [(array, TOLERANCE) for array in history[0]]


def _read(case: TapeCase, result: TapeResult) -> list[Array]:
    """The gradients are joined, because one that should be zero has no scale of its own to be judged by."""
    owed = [result.values[-1], *(result.grads[k] for k, node in enumerate(case.nodes) if node.op == "leaf")]
    output, *gradients = found = [array for array in owed if array is not None]
    if len(found) < len(owed):
        raise BackendFault("its answer lacks the output, or the gradient of a leaf")
    return [output, np.concatenate([gradient.ravel() for gradient in gradients])]


def case_of(workload: Workload) -> TapeCase:
    tape, ops = _Tape([]), Methods()
    match workload:
        case Formula(timed="backward"):
            raise Unsupported("a case cannot time its sweep apart from its recording")
        case Formula():
            leaves = [tape.leaf(array) for array in workload.inputs()]
            output = workload.function(ops, *leaves)
            if tape.nodes[-1].op == "softmax":
                output.mul(leaves[0])  # Or the cotangent of ones would leave nothing to check but zeros.
        case Mlp():
            x, labels = workload.batch()
            logits = workload.logits(ops, tape.leaf(x), [tape.leaf(weight) for weight in workload.weights()])
            logits.cross_entropy(targets=labels)
        case Gpt():
            ids, targets = workload.batch()
            sources = SimpleNamespace(leaf=tape.leaf, constant=tape.leaf)  # Small libraries lack constants.
            gpt.logits(workload.settings, sources, workload.weights(), ids).cross_entropy(targets.ravel())
        case _:
            raise Unsupported("it is no sweep")
    return TapeCase(tuple(tape.nodes), (Backward(len(tape.nodes) - 1),), profile="fast")


class _Tape(Tracer):
    """Writes nodes down, and computes nothing."""

    def leaf(self, value: Array) -> Tensor:
        return Tensor(self, self.added(Node("leaf", fields={"value": value}), value.shape))
