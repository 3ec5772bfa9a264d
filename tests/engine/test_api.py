import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import f32
from tapelaws import model
from tapelaws.engine import Parameter, Tape
from tapelaws.model.tensors import same_bits


@pytest.fixture
def tape(device):
    return Tape(device=device)


def test_a_training_loop_learns(device):
    x, labels = f32([[1, 0], [0, 1], [1, 1]]), np.array([0, 1, 1])
    w, losses = Parameter(np.full((2, 2), 0.5, np.float32)), []
    for _ in range(30):
        tape = Tape(profile="fast", device=device)
        loss = (tape.constant(x) @ tape.leaf(w)).relu().cross_entropy(labels)
        loss.backward()
        w.value, w.grad = w.value - 0.5 * w.grad, None
        losses.append(float(loss.value))
    assert losses[-1] < 0.5 * losses[0]


def test_a_parameter_adds_up_gradients_across_uses_and_tapes(device):
    w = Parameter(f32([1, 2]))
    assert w.grad is None
    w.grad = [100, 200]
    for name in (device, "cpu"):
        tape = Tape(device=name)
        (tape.leaf(w) * tape.leaf(w) * tape.constant(w)).backward()
        assert w.device == name
    assert same_bits(w.grad, f32([104, 216]))


def test_the_leaves_of_one_parameter_add_up_newest_first(tape):
    w = Parameter(0.0)
    w.grad = 1e8
    a, b, c = (tape.leaf(w) * factor for factor in (2.0, -1e8, 1.0))
    (a + b + c).backward()
    assert w.grad == 2  # ((1e8 + 1) - 1e8) + 2


def test_threads_may_share_a_tape(tape):
    x = tape.leaf(f32([1, 2]))

    def work(_):
        for _ in range(200):
            (x * 2).sum(0).backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert x.grad.tolist() == [3200, 3200]


def test_numpy_reads_tensors_and_parameters(tape):
    w = Parameter([1, 2])
    assert same_bits(np.asarray(tape.leaf(w) * np.sqrt(4.0)), f32([2, 4]))
    assert same_bits(np.array(w, np.float64), np.array([1.0, 2.0]))


def test_a_parameter_may_move_away_before_its_old_tape_is_swept(tape):
    w = Parameter(f32([3]))
    square = tape.leaf(w) * tape.leaf(w)
    Tape().leaf(w)
    square.backward()
    assert (w.grad, w.device) == (6, "cpu")


def test_values_are_saved_when_they_are_recorded(tape):
    array, w = f32([2]), Parameter(f32([3]))
    x = tape.leaf(array)
    product, read_before = x * tape.leaf(w), w.value
    array[0], w.value = 100, f32([100])
    product.backward()
    assert (x.grad, w.grad, read_before) == (3, 2, 3)


def test_what_was_read_cannot_be_written_and_does_not_change(tape):
    x = tape.leaf(f32([1, 2]))
    x.backward()
    first = x.grad
    x.backward()
    assert (first.tolist(), x.grad.tolist()) == ([1, 1], [2, 2])
    with pytest.raises(ValueError, match="read-only"):
        first[0] = 0


def test_a_tensor_keeps_its_tape_and_parameters_alive(device):
    x = Tape(device=device).leaf(Parameter(f32([3])))
    gc.collect()
    (x * x).backward()
    grad = x.grad
    del x
    gc.collect()
    assert grad == 6


def test_numbers_and_arrays_beside_a_tensor_become_constants(tape):
    x = tape.leaf(np.array([[1.0, 2.0]]))
    y = 1 - (np.array([[2.0]]) @ (0.1 * x + [1, 2]))
    y.backward()
    assert same_bits(y.value, 1 - 2 * (0.1 * x.value + [1, 2]))
    assert same_bits(x.grad, np.array([[-0.2, -0.2]]))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1, 2.5], f32([1, 2.5])),
        (2**70, f32(2**70)),
        ([1.0, np.float64(0.1)], np.array([1, 0.1])),
        (np.float64(0.1), np.array(0.1)),
        ([np.array([0.1])], np.array([[0.1]])),
        (np.array([1.5], ">f4"), f32([1.5])),
        (np.broadcast_to(f32([1, 2]), (2, 2)), f32([[1, 2], [1, 2]])),
        (np.asfortranarray(f32([[1, 2], [3, 4]])), f32([[1, 2], [3, 4]])),
        (np.frombuffer(b"\0" + f32([7]).tobytes(), np.float32, offset=1), f32([7])),
        (np.zeros((0, 2**40), np.float32), np.zeros((0, 2**40), np.float32)),
    ],
)
def test_what_a_leaf_reads(tape, given, expected):
    x = tape.leaf(given)
    assert same_bits(x.value, expected)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda t, x: x + Tape().leaf(1.0), model.UnknownNode, "another tape"),
        (lambda t, x: x + np.ones(2), model.DtypeMismatch, "float32 and another is float64"),
        (lambda t, x: x + f32([1, 2, 3]), model.IncompatibleBroadcast, r"\[2, 2\] and \[3\]"),
        (lambda t, x: x.linear(x, [1, 2, 3]), model.IncompatibleBroadcast, "broadcast"),
        (lambda t, x: x @ 2.0, model.RankMismatch, "2 or more axes"),
        (lambda t, x: x * "two", model.DtypeMismatch, "not str"),
        (lambda t, x: x.mse_loss(None), model.DtypeMismatch, "not NoneType"),
        (lambda t, x: x * Parameter(1.0), model.InvalidArgument, "tape.leaf"),
        (lambda t, x: t.leaf(x), model.InvalidArgument, "tensor.value"),
        (lambda t, x: t.leaf([np.arange(3)]), model.DtypeMismatch, "not int64"),
        (lambda t, x: t.leaf(np.arange(3)), model.DtypeMismatch, "not int64"),
        (lambda t, x: t.leaf(np.ones(1, np.float16)), model.DtypeMismatch, "not float16"),
        (lambda t, x: t.leaf([[1], [1, 2]]), model.InvalidArgument, "as an array"),
        (lambda t, x: t.leaf(np.ma.masked_equal([1.0, 2.0], 1)), model.InvalidArgument, "masked"),
        (lambda t, x: t.leaf(np.ones((1,) * 9)), model.RankExceeded, "not 9"),
        (lambda t, x: t.leaf([1], shape=[-1]), model.InvalidArgument, "negative"),
        (lambda t, x: x.sum(0.5), model.InvalidArgument, "axes must be"),
        (lambda t, x: x.sum(2**64), model.InvalidArgument, "64 bits"),
        (lambda t, x: x.cross_entropy([[0], [1]]), model.InvalidArgument, "targets must be"),
        (lambda t, x: x.backward(np.ones((2, 2))), model.DtypeMismatch, "float64 gradient"),
        (lambda t, x: x.backward(1.0), model.ShapeMismatch, "does not fit"),
        (lambda t, x: Tape("quick"), model.InvalidArgument, "strict, fast"),
        (lambda t, x: Tape(device="cpus"), model.InvalidArgument, "did you mean 'cpu'"),
    ],
)
def test_an_error_names_its_cause_and_changes_nothing(tape, attempt, error, cause):
    x = tape.leaf(f32([[1, 2], [3, 4]]))
    with pytest.raises(error, match=cause):
        attempt(tape, x)
    assert len(tape) == 1
    assert x.grad is None


@pytest.mark.parametrize("attribute", ["value", "grad"])
def test_a_parameter_takes_only_its_own_shape_and_dtype(attribute):
    w = Parameter(f32([1, 2]))
    with pytest.raises(model.ShapeMismatch):
        setattr(w, attribute, f32([1]))
    with pytest.raises(model.DtypeMismatch):
        setattr(w, attribute, np.ones(2))
    assert (w.value.tolist(), w.grad) == ([1, 2], None)


def test_a_result_too_large_for_memory_is_refused(tape):
    wide = tape.leaf(np.zeros((0, 2**46), np.float32))
    with pytest.raises(model.OutOfMemory):
        wide.sum(0)
    assert len(tape) == 1


def test_a_tensor_of_one_element_is_a_float():
    x = Tape().leaf([[1.5, 2]])
    assert float(x.sum(keepdims=True)) == 3.5
    with pytest.raises(model.ShapeMismatch, match=r"\[1, 2\]"):
        float(x)
