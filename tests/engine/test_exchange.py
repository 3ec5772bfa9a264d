"""Arrays to and from NumPy, PyTorch, JAX and CuPy."""

import gc

import numpy as np
import pytest

from support import f32
from tapelaws.engine import Parameter, Tape, hvp, jvp
from tapelaws.engine.optim import SGD, schedules
from tapelaws.model import DtypeMismatch, InvalidArgument
from tapelaws.model.tensors import same_bits

ELEMENTS = f32([[1, -0.0, 1e-45], [np.inf, 5, 6]])
# Far longer than the host takes to reach its read.
SLOW_CYCLES = 10**8


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def place(device):
    return "cuda" if device == "cuda" else "cpu"


@pytest.mark.parametrize("elements", [ELEMENTS, ELEMENTS.astype(np.float64), f32(2), f32([[]])], ids=str)
def test_a_round_trip_through_torch_keeps_every_bit(device, place, torch, elements):
    theirs = torch.from_dlpack(Tape(device=device).leaf(torch.tensor(elements, device=place)))
    gc.collect()
    assert theirs.device.type == place
    assert same_bits(theirs.cpu().numpy(), elements)


def test_strides_and_shapes_are_honoured(device, place, torch):
    theirs, tape = torch.tensor(ELEMENTS, device=place).T[::2], Tape(device=device)
    assert same_bits(tape.leaf(theirs).value, ELEMENTS.T[::2])
    assert same_bits(tape.leaf(OnlyDlpack(theirs), shape=[4]).value, ELEMENTS.T[::2].ravel())
    assert same_bits(Parameter(theirs).value, ELEMENTS.T[::2])


def test_what_comes_in_is_copied(device, place, torch):
    theirs = torch.ones(3, device=place)
    ours = Tape(device=device).leaf(theirs)
    theirs += 1
    assert ours.value.tolist() == [1, 1, 1]


def test_indices_and_targets_may_come_from_torch(device, place, torch):
    x, ids = Tape(device=device).leaf(f32([[0, 0], [1, 1]])), torch.tensor([1, 1], device=place)
    assert x.index_select(0, ids).value.tolist() == [[1, 1], [1, 1]]
    assert x.cross_entropy(ids).value == f32(np.log(2))


def test_a_tensor_that_requires_a_gradient_is_read_as_its_value(device, place, torch):
    theirs, tape = torch.nn.Parameter(torch.tensor([2.0, 3.0], device=place)), Tape(device=device)
    w = Parameter(theirs)
    x, given = tape.leaf(w), tape.constant(theirs * 2)
    (theirs * x * given).backward(theirs)
    assert w.grad.tolist() == [16, 54]
    tape.replay({given: theirs})
    assert given.value.tolist() == tape.leaf(theirs).value.tolist() == [2, 3]
    w.value, w.grad = theirs * 3, theirs
    SGD({"w": w}, lr=1).apply_gradients({"w": theirs})
    assert (w.value.tolist(), w.grad.tolist(), theirs.grad) == ([4, 6], [2, 3], None)


def test_derivatives_lists_and_metrics_take_such_tensors_too(torch):
    theirs = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
    assert Parameter([theirs, theirs]).value.tolist() == [[2, 3], [2, 3]]
    assert jvp(lambda x: x * theirs, [theirs], [theirs])[1].tolist() == [4, 9]
    assert hvp(lambda x: x * x, [theirs], [theirs], theirs)[0].tolist() == [8, 18]
    (plateau := schedules.Plateau(1)).observe(theirs.sum())
    assert plateau.best == 5


def test_what_cannot_be_read_is_refused(device, place, torch):
    tape = Tape(device=device)
    with pytest.raises(DtypeMismatch, match="float16"):
        tape.leaf(torch.ones(1, device=place, dtype=torch.float16))
    with pytest.raises(InvalidArgument, match="not a tensor"):
        tape.leaf(tape.leaf(ELEMENTS))


def test_numpy_reads_any_device(device):
    x = Tape(device=device).leaf(ELEMENTS)
    assert same_bits(np.asarray(x), ELEMENTS)
    assert same_bits(np.from_dlpack(x, device="cpu"), ELEMENTS)


def test_host_memory_is_shared_read_only_or_else_copied():
    x = Tape().leaf(ELEMENTS)
    shared = np.from_dlpack(x)
    assert np.shares_memory(shared, x.value)
    assert not shared.flags.writeable
    assert not np.shares_memory(np.from_dlpack(x, copy=True), x.value)


def test_a_consumer_of_old_capsules_gets_a_copy(torch):
    x = Tape().leaf(ELEMENTS)
    torch.from_dlpack(x.__dlpack__()).zero_()
    assert same_bits(x.value, ELEMENTS)


def test_a_step_leaves_a_lent_value_alone(device, torch):
    w = Parameter(f32([1, 2]))
    Tape(device=device).leaf(w).sum().backward()
    lent = torch.from_dlpack(w)
    SGD({"w": w}, lr=1).step()
    assert (lent.tolist(), w.value.tolist()) == ([1, 2], [0, 1])


def test_jax_both_ways():
    jnp = pytest.importorskip("jax.numpy")
    assert same_bits(np.asarray(jnp.from_dlpack(Tape().leaf(jnp.asarray(ELEMENTS)))), ELEMENTS)


def test_cupy_both_ways_on_a_side_stream(device):
    if device != "cuda":
        pytest.skip("CuPy's arrays need a GPU")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = Tape(device="cuda").leaf(cupy.asarray(ELEMENTS).T)
        shared, again = cupy.from_dlpack(-x), cupy.from_dlpack(x)
        assert same_bits(shared.get(), -ELEMENTS.T)
        assert again.data.ptr == cupy.from_dlpack(x).data.ptr
        assert again.data.ptr != cupy.from_dlpack(x, copy=True).data.ptr


@pytest.mark.parametrize("ours", ["cuda", "cpu"])
@pytest.mark.parametrize("producer", ["cupy", "torch"])
def test_an_array_is_read_only_after_its_slow_producer_has_written_it(device, torch, producer, ours):
    if device != "cuda":
        pytest.skip("tests/cuda/test_gpu_driver.py has a stand-in for the streams")
    cupy = pytest.importorskip("cupy")
    tape, cupy_stream = Tape(device=ours), cupy.cuda.Stream(non_blocking=True)
    writer = torch.cuda.ExternalStream(cupy_stream.ptr) if producer == "cupy" else torch.cuda.Stream()
    elements = torch.zeros(1000, device="cuda")
    theirs = cupy.from_dlpack(elements) if producer == "cupy" else elements
    # Loading a kernel or allocating memory may wait for the whole GPU, so the first round can hide the fault.
    for value in range(1, 4):
        torch.cuda.synchronize()
        with cupy_stream, torch.cuda.stream(writer):
            torch.cuda._sleep(SLOW_CYCLES)
            elements.fill_(value)
            assert set(tape.leaf(theirs).value) == {value}


@pytest.mark.parametrize("consumer", ["cupy", "torch"])
def test_a_consumer_on_a_side_stream_waits_for_our_slow_stream(device, torch, consumer):
    if device != "cuda":
        pytest.skip("only a GPU has streams")
    cupy = pytest.importorskip("cupy")
    x, library = Tape(device="cuda").leaf(np.ones(1000, np.float32)), {"cupy": cupy, "torch": torch}[consumer]
    cupy_stream, torch_stream = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    for value in range(2, 8):
        factor = x * float(value)
        torch.cuda._sleep(SLOW_CYCLES)  # On the default stream, which is also ours.
        with cupy_stream, torch.cuda.stream(torch_stream):
            assert set(library.from_dlpack(-factor).tolist()) == {-value}
