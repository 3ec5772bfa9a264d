"""What a training loop does and the laws do not: it lets go of tensors, and it replays tapes."""

import ctypes
import sys

import numpy as np
import pytest

from support import assert_holds, f32, output_of
from tapelaws import backends
from tapelaws.engine import Parameter, Tape, _native
from tapelaws.engine.cuda.gpu import Gpu
from tapelaws.engine.optim import SGD
from tapelaws.laws import Law
from tapelaws.laws.expect import expect_grads, expect_values
from tapelaws.model import Refusal, TapeResult
from tapelaws.ops.registry import OPS
from tapelaws.strategies.tapes import tapes

REFERENCE = backends.load("reference")
INPUTS = {"leaf": "value", "constant": "value", "index_select": "indices", "cross_entropy": "targets"}


def input_of(node):
    """With its options, `cross_entropy` is a composite, whose targets are fixed."""
    return None if OPS[node.op].features.keys() & node.fields.keys() else INPUTS.get(node.op)


def recorded(backend, case, fields_of=lambda node: node.fields):
    """The tape, and only those of its tensors that are inputs or outputs."""
    tape, tensors = backend.new_tape(case.profile), []
    for node in case.nodes:
        first, *others = [tensors[k] for k in node.args] or [tape]
        tensors.append(getattr(first, node.op)(*others, **fields_of(node)))
    outputs = {step.output for step in case.steps}
    return tape, {k: tensors[k] for k, node in enumerate(case.nodes) if node.op in INPUTS or k in outputs}


def expect_as_the_reference(case, held):
    for step in case.steps:
        held[step.output].backward(step.seed)
    expected, nodes = REFERENCE.run(case), range(len(case.nodes))
    got = TapeResult(*([getattr(held.get(k), what, None) for k in nodes] for what in ("value", "grad")))
    expect_values(got, {k: expected.values[k] for k in held})
    expect_grads(got, {k: expected.grads[k] for k in held})


def letting_go(backend, case):
    expect_as_the_reference(case, recorded(backend, case)[1])


def replaying(backend, case):
    def with_zeros(node):
        key = input_of(node)
        return (
            {**node.fields, key: np.zeros_like(node.fields[key], None if key == "value" else int)}
            if key
            else node.fields
        )

    tape, held = recorded(backend, case, with_zeros)
    held[case.steps[0].output].backward()
    tape.replay({held[k]: node.fields[input_of(node)] for k, node in enumerate(case.nodes) if input_of(node)})
    expect_as_the_reference(case, held)


@pytest.mark.parametrize("body", [letting_go, replaying])
def test_on_random_tapes_no_bit_changes_by(device, body):
    examples = 100 if device == "cuda-emulated" else 500
    backend = backends.load(device)
    assert_holds(
        Law(body.__name__, "", tapes(), lambda _, case: body(backend, case), examples), backend, examples
    )


@pytest.mark.parametrize("bias_shape", [(), (40,), (9, 40), (2, 1, 40)])
def test_linear_gives_the_bits_of_its_two_nodes(device, bias_shape):
    rng = np.random.default_rng(0)
    arrays = [rng.random(shape, np.float32) for shape in ((9, 5), (40, 5), bias_shape)]

    def bits(layer):
        tape = Tape("fast", device)
        leaves = [tape.leaf(np.asarray(array, np.float32)) for array in arrays]
        (y := layer(*leaves).tanh()).backward()
        return [array.tobytes() for array in (y.value, *(one.grad for one in leaves))]

    assert bits(lambda x, w, b: x.linear(w, b)) == bits(lambda x, w, b: x.matmul_nt(w) + b)


def test_a_replay_trains_as_fresh_tapes_do(device):
    rng = np.random.default_rng(0)
    batches = [(rng.random((9, 5), np.float32), rng.integers(40, size=9)) for _ in range(4)]
    start, frozen = rng.random((40, 5), np.float32), Parameter(np.zeros(40, np.float32))

    def record(w, rows, labels):
        x = (tape := Tape("fast", device)).constant(rows)
        return tape, x, x.linear(tape.leaf(w), tape.constant(frozen)).gelu().cross_entropy(labels)

    fresh, replayed = Parameter(start), Parameter(start)
    optimizer = SGD([fresh, replayed], lr=0.5)
    tape, x, loss = record(replayed, *batches[0])
    first = loss.value
    for rows, labels in batches:
        frozen.value = rng.random(40, np.float32)
        tape.replay({x: rows, loss: labels})
        loss.backward()
        record(fresh, rows, labels)[2].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert replayed.value.tobytes() == fresh.value.tobytes() != start.tobytes()
    assert first != loss.value


@pytest.mark.parametrize(
    ("inputs", "error"),
    [
        (lambda x, w, hidden, loss: {x: f32([1, 2])}, "ShapeMismatch"),
        (lambda x, w, hidden, loss: {x: np.ones((1, 2))}, "DtypeMismatch"),
        (lambda x, w, hidden, loss: {x: f32([[5, 6]]), loss: [2]}, "TargetOutOfRange"),
        (lambda x, w, hidden, loss: {loss: [0, 1]}, "ShapeMismatch"),
        (lambda x, w, hidden, loss: {hidden: f32([[5, 6]])}, "InvalidArgument"),
        (lambda x, w, hidden, loss: {w: f32([5, 6])}, "InvalidArgument"),
        (lambda x, w, hidden, loss: {Tape().leaf(1.0): 1.0}, "UnknownNode"),
        (lambda x, w, hidden, loss: {None: 1.0}, "UnknownNode"),
        (lambda x, w, hidden, loss: [x], "InvalidArgument"),
    ],
)
def test_a_refused_replay_changes_nothing(inputs, error):
    tape = Tape()
    x, w = tape.leaf(f32([[1, 2]])), tape.leaf(Parameter(f32([3, 4])))
    (loss := (hidden := x * w).cross_entropy([1])).backward()
    before = loss.value, x.grad.tolist()
    with pytest.raises(Refusal) as caught:
        tape.replay(inputs(x, w, hidden, loss))
    assert type(caught.value).__name__ == error
    assert (loss.value, x.grad.tolist()) == before
    tape.replay()
    assert (loss.value, x.grad) == (before[0], None)


@pytest.mark.measures_memory
def test_values_and_gradients_that_nobody_can_read_are_freed():
    code = """
import resource
import numpy as np
from tapelaws.engine import Tape
x = y = (tape := Tape()).leaf(np.ones(2**20, np.float32))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for _ in range(100):
    y = -(y * 1.0 + x)
tape.replay()
y.backward()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(output_of(code)) < 10 * 4096  # In KiB. Keeping everything would take 600 such tensors.


@pytest.mark.measures_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_small_array_does_not_keep_a_huge_one_in_memory():
    code = """
import numpy as np
from tapelaws.engine import Parameter, Tape
huge = Tape().leaf(np.ones((2**14 + 1, 1), "f")) * np.ones(2**13, "f")
small = Parameter(np.ones(40_000, "f"))
del huge
print(open("/proc/self/statm").read().split()[1], small.value.sum())
"""
    pages, total = output_of(code).split()
    assert (int(pages) * 4096 < 2**28, total) == (True, "40000.0")


def test_large_blocks_never_overlap():
    rng, held = np.random.default_rng(0), {}
    for number in range(600):
        held[number] = Parameter(np.full(int(2 ** rng.uniform(14.9, 21)), number, np.float32))
        if len(held) > 40:
            value = held.pop(gone := rng.choice(list(held))).value
            assert value.min() == value.max() == gone


def test_a_gpu_launches_a_sweep_that_comes_again_as_a_graph(device):
    if device != "cuda":
        pytest.skip("tests/cuda/test_gpu_driver.py has a stand-in for the driver")
    launched, signature = [], ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)

    class Watched(Gpu):
        def driver_function(self, name):
            address = super().driver_function(name)
            if name != "cuGraphLaunch":
                return address
            self.watch = signature(lambda *given: launched.append(given) or signature(address)(*given))
            return ctypes.cast(self.watch, ctypes.c_void_p).value

    x = _native.Tape(_native.gpu_device("cuda", Watched()), True).leaf(np.full(999, 3, np.float32))
    y = x * x * x
    for _ in range(40):  # A short sweep is launched directly.
        y = y.relu()
    y = y.sum()
    for _ in range(8):
        y.backward()
    assert set(x.grad) == {8 * 27}
    assert len(launched) >= 4
