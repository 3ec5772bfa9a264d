"""Backends with the faults that a certificate must not miss, blame wrongly or be harmed by.

Each is the reference with a few ops. `planted(NAME)` in `support.py` gives the address of one.
"""

import ctypes
import json
import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tapelaws.formats.case_json import encode_case
from tapelaws.model import Hello, OptimizerCase, TapeCase, Unsupported
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.reference.tape import ReferenceTape


class Right:
    ops = ("add", "mul", "sum", "neg", "exp", "log", "sqrt")
    dtypes, rules, limits = ("float32",), {}, {}
    features = ("seed", "repeat_backward", "reload")
    tape = ReferenceTape

    def hello(self):
        return Hello(
            "mine", self.dtypes, ("leaf", *self.ops), self.features, rules=self.rules, limits=self.limits
        )

    def value(self, op, value, *operands):
        return value

    def gradient(self, op, sent, *operands):
        return sent

    def run(self, case):
        backend = self

        class Tape(self.tape):
            def evaluate(self, node, operands):
                value, vjp = super().evaluate(node, operands)

                def changed(g):
                    return [(k, np.asarray(backend.gradient(node.op, sent, *operands))) for k, sent in vjp(g)]

                return np.asarray(backend.value(node.op, value, *operands)), changed

        return ReferenceBackend("mine", Tape).run(case)


def has(case, op):
    return isinstance(case, TapeCase) and any(node.op == op for node in case.nodes)


def ranks(case):
    return [node.fields["value"].ndim for node in case.nodes if not node.args]


class DeclinesMul(Right):
    def run(self, case):
        if has(case, "mul"):
            raise Unsupported("no mul today")
        return super().run(case)


class DeclinesLongAxes(Right):
    def run(self, case):
        if any(max(node.fields["value"].shape, default=0) > 1024 for node in case.nodes if not node.args):
            raise Unsupported("too long")
        return super().run(case)


class DeclinesFloat64(Right):
    dtypes = ("float32", "float64")

    def run(self, case):
        if case.dtype == "float64":
            raise Unsupported("not yet")
        return super().run(case)


class ExpOverflowsEarly(Right):
    def value(self, op, value, *operands):
        return np.where(operands[0] > 22.5, np.nan, value) if op == "exp" else value


class ExpOverflowsLate(Right):
    def value(self, op, value, *operands):
        return np.where(operands[0] > 80, np.inf, value) if op == "exp" else value


class ExpUnderflowsEarly(Right):
    def value(self, op, value, *operands):
        return np.where(operands[0] < -60, 0, value) if op == "exp" else value


class LogSlopeOverflowsEarly(Right):
    def gradient(self, op, sent, *operands):
        return np.where(operands[0] < 2e-10, np.nan, sent) if op == "log" else sent


class SquareOverflowsEarly(Right):
    def value(self, op, value, *operands):
        return (
            np.where(abs(value) >= 1e20, np.inf, value)
            if op == "mul" and operands[0] is operands[1]
            else value
        )


class SumSaturates(Right):
    def value(self, op, value, *operands):
        return np.clip(value, -1e12, 1e12) if op == "sum" else value


class SqrtOfZero(Right):
    def value(self, op, value, *operands):
        return np.where(operands[0] == 0, np.nan, value) if op == "sqrt" else value


class SqrtTooLargeToo(SqrtOfZero):
    def value(self, op, value, *operands):
        return super().value(op, value * 100 if op == "sqrt" else value, *operands)


class SqrtOfSmallNumbersToo(SqrtOfZero):
    """Rounding its failing cases would turn them into those of `SqrtOfZero`."""

    def value(self, op, value, *operands):
        return np.where(operands[0] < 0.3, np.nan, value) if op == "sqrt" else value


class SumFarOff(Right):
    def value(self, op, value, *operands):
        return value + 100 if op == "sum" else value


class SigmoidWithTwoFaults(Right):
    """Every case has the second, so none passes."""

    ops, below = ("sigmoid",), -4

    def value(self, op, value, *operands):
        return np.where(operands[0] < self.below, -value, value) if op == "sigmoid" else value

    def gradient(self, op, sent, *operands):
        return np.asarray(sent * np.nan) if op == "sigmoid" else sent


class SigmoidWrongBelowZero(SigmoidWithTwoFaults):
    below = 0


class SqrtOfThree(Right):
    """No trait tells its cases from the others."""

    def value(self, op, value, *operands):
        return np.where(operands[0] == 3, value * 2, value) if op == "sqrt" else value


class ExpInexact(Right):
    factor = 1.001

    def value(self, op, value, *operands):
        return value * self.factor if op == "exp" else value


class ExpSlopeFarOffToo(ExpInexact):
    def gradient(self, op, sent, *operands):
        return sent * 100 if op == "exp" else sent


class ExpSlopeInFloat64(Right):
    def run(self, case):
        result = super().run(case)
        grads = [g if g is None or not has(case, "exp") else g.astype(np.float64) for g in result.grads]
        return replace(result, grads=grads)


class ExpInFloat64AndInexact(ExpSlopeInFloat64, ExpInexact):
    pass


class Overwrites(Right):
    """A contribution replaces the gradient that is there."""

    tape = type("Overwriting", (ReferenceTape,), {"accumulate": staticmethod(lambda slot, part: part)})
    features = ("seed",)


class OverwritesAndAddsWrongly(Overwrites):
    def gradient(self, op, sent, *operands):
        return sent * 100 if op == "add" and operands[0] is not operands[1] else sent


class MaxStartsTooHigh(Right):
    ops = ("max",)

    def value(self, op, value, *operands):
        return np.maximum(value, -1e30) if op == "max" else value


class ExpFarOff(ExpInexact):
    factor = 100


class ExpAndSqrtFarOff(Right):
    def value(self, op, value, *operands):
        return value * 100 if op in ("exp", "sqrt") else value


class HighRanks(Right):
    """One fault in every op, and two more in `exp`."""

    def value(self, op, value, *operands):
        if operands and value.ndim >= 5:
            return value * 0 + 7
        if op == "exp" and value.size == 0:
            raise ValueError(f"cannot launch a kernel on shape {value.shape}")
        return np.where(operands[0] > 22.5, np.nan, value) if op == "exp" else value


class HighRanksInNeg(HighRanks):
    def value(self, op, value, *operands):
        return super().value(op, value, *operands) if op == "neg" else value


class BroadcastInAdd(Right):
    def gradient(self, op, sent, *operands):
        return sent * 2 if op == "add" and operands[0].shape != operands[1].shape else sent


class NeedsABackwardPass(Right):
    """It raises one error on a case with no pass, and another in the pass."""

    def gradient(self, op, sent, *operands):
        return 1 // 0 if op == "neg" else sent

    def run(self, case):
        return (case.steps[0], super().run(case))[1]


class WrongMomentum(Right):
    ops, rules = (), {"sgd": ("lr", "momentum")}

    def run(self, case):
        options = {
            name: value * 0.9 if name == "momentum" else value for name, value in case.spec.options.items()
        }
        return super().run(replace(case, spec=replace(case.spec, options=options)))


class ForgetsOnReload(WrongMomentum):
    def run(self, case):
        calls = [replace(call, name="reset") if call.name == "reload" else call for call in case.calls]
        return Right.run(self, replace(case, calls=tuple(calls)))


class Panic(BaseException):
    pass


class Unpicklable(Exception):
    def __init__(self, lock, message):
        super().__init__(message)
        self.lock = lambda: lock


def _crash_beside_a_child():
    multiprocessing.get_context("fork").Process(target=time.sleep, args=(1000,)).start()
    os.abort()


def _raise(error):
    raise error


ENDINGS = {
    "exit": lambda: sys.exit(0),
    "_exit": lambda: os._exit(0),
    "segfault": lambda: ctypes.string_at(0),
    "abort": _crash_beside_a_child,
    "hang": lambda: time.sleep(1000),
    "panic": lambda: _raise(Panic("index out of bounds")),
    "unpicklable": lambda: _raise(Unpicklable(None, "no handle")),
}


class Ends(Right):
    """In the way that the variable ENDING names, on any case with a `neg`."""

    ops = ("neg", "exp")

    def run(self, case):
        if has(case, "neg"):
            with Path("pids").open("a") as pids:
                print(os.getpid(), file=pids)
            ENDINGS[os.environ["ENDING"]]()
        return super().run(case)


class NeverStartsAgain(Ends):
    def __init__(self):
        assert not Path("pids").exists(), "the device is locked"


class ExitsOnARepeat(Right):
    last = None

    def run(self, case):
        if (text := str(encode_case(case))) == self.last:
            sys.exit(0)
        self.last = text
        return super().run(case)


class HangsBesideAChild(Ends):
    def run(self, case):
        if not has(case, "neg"):
            return Right.run(self, case)
        child = subprocess.Popen(["sleep", "1000"])
        with Path("pids").open("a") as pids:
            print(os.getpid(), child.pid, file=pids)
        return ctypes.PyDLL(None).sleep(1000)  # It holds the interpreter's lock.


class Unruly(Right):
    """Right in all that it computes."""

    def __init__(self):
        os.chdir("/")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(os.write, (1, b"from a child\n"))

    def run(self, case):
        os.write(1, b"from native code\n")
        assert sys.stdin.read() == ""
        return super().run(case)


class Limited(ReferenceBackend):
    """All of the reference, with the limits in the variable LIMITS. It notes what it is sent."""

    def __init__(self):
        super().__init__("limited")
        self.cases = []

    def hello(self):
        return replace(super().hello(), limits=json.loads(os.environ["LIMITS"]))

    def run(self, case):
        self.cases.append(case)
        result = super().run(case)
        if isinstance(case, OptimizerCase) or not has(case, os.environ.get("WRONG")):
            return result
        return replace(result, values=[value + 1 for value in result.values])
