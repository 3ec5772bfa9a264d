"""The GPU's driver without a GPU: its errors, and its calls against a stand-in for CuPy and libcuda."""

import ctypes
import sys
from contextlib import nullcontext
from ctypes import CFUNCTYPE, POINTER, c_int, c_size_t, c_uint, c_void_p
from functools import partial
from graphlib import TopologicalSorter
from itertools import count
from types import SimpleNamespace
from weakref import WeakSet

import numpy as np
import pytest

from support import assert_holds, python
from tapelaws import backends
from tapelaws.drivers.gpt import digest_of, initial_weights
from tapelaws.drivers.training import Trainer
from tapelaws.engine import _native, exchange
from tapelaws.engine.backend import EngineBackend
from tapelaws.engine.cuda.emulator import Emulator
from tapelaws.engine.cuda.gpu import DRIVER_LIBRARY, Gpu
from tapelaws.laws import select
from tapelaws.model import OutOfMemory, Unavailable
from tapelaws.model.training_cases import Settings

CHECK = "from tapelaws.cli.main import main; sys.exit(main(['check', '--backend', 'cuda', '--in-process']))"


@pytest.mark.parametrize("prelude", ["import sys; ", "import sys; sys.modules['cupy'] = None; "])
def test_without_a_gpu_or_cupy_it_says_so_and_exits_2(prelude):
    run = python("-c", prelude + CHECK, CUDA_VISIBLE_DEVICES="")
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "GPU" in run.stderr


OURS, ANOTHER = 0x1000, 0x2000
# So many launches of a sweep or a replay never wait for a graph.
AT_ONCE = 16


class KernelNode(ctypes.Structure):
    _fields_ = (("kernel", c_void_p), ("sizes", c_uint * 7), ("arguments", POINTER(c_void_p)))


class StandIn:
    """CuPy and NVIDIA's driver, over the emulator. Like a GPU, it may leave all work until someone waits."""

    def __init__(self):
        self.emulator, self.queue, self.kernels, self.contexts = Emulator(), [], [None], [ANOTHER]
        self.blocks, self.capacity, self.allocations, self.waits, self.status = WeakSet(), 2**40, 0, 0, 0
        self.graphs, self.handles, self.launches, self.replays = {}, count(1), 0, 0
        self.streams = []  # Those that CuPy has entered, above its null stream.
        self.streams.append(CupyStream(self.streams))
        signatures = {
            "cuGetErrorName": (self.error_name, c_int, POINTER(c_void_p)),
            "cuCtxGetCurrent": (self.current, POINTER(c_void_p)),
            "cuCtxPushCurrent_v2": (self.push, c_void_p),
            "cuCtxPopCurrent_v2": (self.pop, POINTER(c_void_p)),
            "cuLaunchKernel": (self.launch, c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p),
            "cuMemcpyHtoDAsync_v2": (self.copy, c_void_p, c_void_p, c_size_t, c_void_p),
            "cuStreamSynchronize": (self.synchronize, c_void_p),
            "cuGraphCreate": (self.create_graph, POINTER(c_void_p), c_uint),
            "cuGraphAddKernelNode_v2": (
                self.add_node,
                POINTER(c_void_p),
                c_void_p,
                POINTER(c_void_p),
                c_size_t,
                POINTER(KernelNode),
            ),
            "cuGraphInstantiateWithFlags": (self.instantiate, POINTER(c_void_p), c_void_p, c_size_t),
            "cuGraphExecKernelNodeSetParams_v2": (self.update_node, c_void_p, c_void_p, POINTER(KernelNode)),
            "cuGraphLaunch": (self.launch_graph, c_void_p, c_void_p),
            "cuGraphExecDestroy": (lambda _: 0, c_void_p),
            "cuGraphDestroy": (lambda graph: self.graphs.pop(graph) and 0, c_void_p),
        }
        self.library = SimpleNamespace(
            **{name: CFUNCTYPE(c_int, *types)(call) for name, (call, *types) in signatures.items()}
        )

    def cupy(self):
        device = {"compute_capability": "90", "attributes": {"MultiProcessorCount": 1}}
        cuda = SimpleNamespace(
            Device=type("Device", (nullcontext,), device),
            Module=lambda: self,
            Stream=SimpleNamespace(null=self.streams[0]),
            get_current_stream=lambda: self.streams[-1],
            alloc=self.alloc,
            alloc_pinned_memory=self.emulator.allocate,
            driver=SimpleNamespace(ctxGetCurrent=lambda: OURS),
        )
        return SimpleNamespace(cuda=cuda, from_dlpack=lambda array: array.__dlpack__(stream=self.streams[-1]))

    def load(self, cubin):
        self.cubin = cubin

    def get_function(self, name):
        assert name.encode() + b"\0" in self.cubin
        self.kernels.append(name)
        return SimpleNamespace(ptr=len(self.kernels) - 1)

    def alloc(self, size):
        if self.held() + size > self.capacity:
            raise MemoryError
        memory, self.allocations = self.emulator.allocate(size), self.allocations + 1
        block = Block(memory, self.synchronize)
        self.blocks.add(block)
        return block

    def held(self):
        return sum(block.memory.elements.nbytes for block in self.blocks)

    def error_name(self, status, name):
        name[0] = ctypes.cast(b"CUDA_ERROR_PLANTED", c_void_p).value
        return 0

    def current(self, context):
        context[0] = self.contexts[-1]
        return 0

    def push(self, context):
        self.contexts.append(context)
        return 0

    def pop(self, context):
        context[0] = self.contexts.pop()
        return 0

    def enqueue(self, work):
        if self.contexts[-1] != OURS or self.status:
            return 1
        self.queue.append((work, [block.memory for block in self.blocks]))
        return 0

    def work_of(self, kernel, blocks, threads, arguments):
        argument = ctypes.string_at(arguments[0], 560)  # No kernel's is longer.
        return partial(self.emulator.launch, self.kernels[kernel], blocks, threads, argument)

    def launch(self, kernel, blocks, _y, _z, threads, _ty, _tz, _shared, _stream, arguments, _extra):
        self.launches += 1
        return self.enqueue(self.work_of(kernel, blocks, threads, arguments))

    def create_graph(self, graph, _flags):
        graph[0] = next(self.handles)
        self.graphs[graph[0]] = SimpleNamespace(work={}, after={})
        return 0

    def add_node(self, node, graph, earlier, how_many, given):
        node[0] = next(self.handles)
        self.graphs[graph].after[node[0]] = [earlier[k] for k in range(how_many)]
        return self.update_node(graph, node[0], given)

    def instantiate(self, instance, graph, _flags):
        instance[0] = graph
        return 0

    def update_node(self, graph, node, given):
        it = given[0]
        self.graphs[graph].work[node] = self.work_of(it.kernel, it.sizes[0], it.sizes[3], it.arguments)
        return 0

    def launch_graph(self, graph, _stream):
        """Of the nodes that are ready, the latest runs first, which shows up any missing edge."""
        self.replays += 1
        (order := TopologicalSorter(self.graphs[graph].after)).prepare()
        ready, status = [], 0
        while order.is_active():
            ready = sorted([*ready, *order.get_ready()])
            order.done(node := ready.pop())
            status |= self.enqueue(self.graphs[graph].work[node])
        return status

    def copy(self, target, source, size, _stream):
        return self.enqueue(partial(ctypes.memmove, target, source, size))

    def synchronize(self, _stream=None):
        self.waits += 1
        while self.queue:
            self.queue[0][0]()
            del self.queue[0]
        return 0


class Block:
    def __init__(self, memory, wait):
        self.memory, self.wait, self.ptr = memory, wait, memory.ptr

    def copy_from_host(self, address, size):
        self.wait()
        ctypes.memmove(self.ptr, address, size)

    def copy_to_host(self, address, size):
        self.wait()
        ctypes.memmove(address, self.ptr, size)


class CupyStream:
    """One that waits for no other unless it is told to, and does no work until someone waits for it."""

    def __init__(self, entered):
        self.entered, self.queue = entered, []

    def __enter__(self):
        self.entered.append(self)
        return self

    def __exit__(self, *_):
        self.entered.pop()

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()


class ForeignArray:
    """Its library's current stream has yet to fill it with ones. It also stands for CuPy's view of it."""

    device = nullcontext()

    def __init__(self, entered, current_stream):
        self.entered, self.current_stream, self.elements = entered, current_stream, np.zeros(3)
        current_stream().queue.append(partial(self.elements.fill, 1))

    def __dlpack_device__(self):
        return exchange.CUDA, 0

    def __dlpack__(self, stream):
        if stream is not self.current_stream():
            stream.queue.append(self.current_stream().synchronize)
        return self

    def get(self):
        self.entered[-1].synchronize()
        return self.elements.copy()


@pytest.fixture
def gpu(monkeypatch):
    pytest.importorskip("tapelaws.engine.cuda.nvrtc")
    stand_in = StandIn()
    monkeypatch.setitem(sys.modules, "cupy", stand_in.cupy())
    monkeypatch.setattr(Gpu, "staging_bytes", 16384)
    stand_in.driver = driver = Gpu()
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", {DRIVER_LIBRARY: stand_in.library}.get)
        stand_in.backend = EngineBackend(_native.gpu_device("cuda", driver))
    return stand_in


def ones_on(gpu, elements):
    return gpu.backend.new_tape("fast").leaf(np.ones(elements, np.float32))


def test_the_laws_hold_through_the_driver_calls_and_the_context_is_given_back(gpu):
    for law in select("backward.chain_rule", "edges.sums", "rule.edges", "optimizer.clip"):
        assert_holds(law, gpu.backend, examples=30)
    assert gpu.contexts == [ANOTHER]


def test_staged_uploads_wait_only_when_the_staging_memory_is_full(gpu):
    tape = gpu.backend.new_tape("fast")
    leaves = [tape.leaf(np.full(1024, k, np.float32)) for k in range(9)]
    assert gpu.waits == 2
    assert [set(leaf.value) for leaf in leaves] == [{k} for k in range(9)]


def test_a_training_step_soon_allocates_nothing_and_waits_only_for_the_loss_and_the_norm(gpu):
    settings = Settings(layers=1, width=8, heads=2, context=4, batch_size=2, vocab_size=5)
    trainer = Trainer(gpu.backend, settings, initial_weights(settings))
    ids = np.arange(8).reshape(2, 4) % 5
    for _ in range(3):
        gpu.allocations = gpu.waits = 0
        trainer.step(ids, ids)
    assert (gpu.allocations, gpu.waits) == (0, 2)


def test_a_sweep_that_comes_again_ends_in_one_graph_launch_with_the_same_bits(gpu):
    settings = Settings(layers=2, width=8, heads=2, context=4, batch_size=2, vocab_size=5, clip=1e-3)
    trainers = [
        Trainer(backend, settings, initial_weights(settings))
        for backend in (gpu.backend, backends.load("cpu"))
    ]
    for batch in np.random.default_rng(0).integers(5, size=(6, 2, 2, 4)):
        gpu.launches = gpu.replays = 0
        assert trainers[0].step(*batch) == trainers[1].step(*batch)
    assert digest_of(trainers[0].weights()) == digest_of(trainers[1].weights())
    assert (gpu.replays, gpu.launches) == (1, 67 + AT_ONCE)  # 67 are the forward pass and the optimizer.


@pytest.mark.parametrize(("more", "replays", "launches"), [(0, 0, 7), (24, 0, 31), (25, 1, AT_ONCE)])
def test_a_replayed_tape_ends_in_a_graph_only_if_it_is_long(gpu, more, replays, launches):
    x = y = (tape := gpu.backend.new_tape("fast")).leaf(np.zeros(40, np.float32))
    for _ in range(more):
        y = y.relu()
    y = (y * x + x).relu().concat(y * 3.0).sum()
    for value in range(6):
        gpu.launches = gpu.replays = 0
        tape.replay({x: np.full(40, value, np.float32)})
        assert y.value == 40 * (value * value + 4 * value)
    assert (gpu.replays, gpu.launches) == (replays, launches)


def test_old_graphs_are_destroyed(gpu):
    for length in range(2 * AT_ONCE, 2 * AT_ONCE + 26):
        x = y = ones_on(gpu, 2)
        for _ in range(length):
            y = -y
        for _ in range(3):
            y.backward()
        assert x.grad.tolist() == [3 * (-1) ** length] * 2
    assert 8 <= len(gpu.graphs) <= 16


def test_idle_blocks_do_not_pile_up_when_sizes_keep_changing(gpu):
    for elements in range(1000, 100_000, 1000):
        ones_on(gpu, elements)
    assert gpu.held() < 3 * 4 * 100_000


def test_idle_blocks_are_given_up_before_memory_is_refused(gpu):
    gpu.capacity = 100_000
    ones_on(gpu, 15_000)
    kept = ones_on(gpu, 20_000)
    with pytest.raises(OutOfMemory):
        ones_on(gpu, 15_000)
    assert kept.sum().value == 20_000


@pytest.mark.parametrize("reader", ["our stream", "the host"])
@pytest.mark.parametrize("producer", ["CuPy", "another library"])
def test_a_foreign_array_is_read_only_after_a_side_stream_has_written_it(gpu, monkeypatch, producer, reader):
    monkeypatch.setattr(exchange, "gpu", lambda: gpu.driver)
    another = CupyStream([])
    with CupyStream(gpu.streams):
        array = ForeignArray(gpu.streams, lambda: gpu.streams[-1] if producer == "CuPy" else another)
        if reader == "the host":
            elements = exchange.on_the_host(array)
        else:
            borrowed = gpu.driver.borrow(array)
            with gpu.streams[0]:
                elements = borrowed.get()
    assert elements.tolist() == [1, 1, 1]


def test_a_failed_launch_is_an_error_that_names_the_error(gpu):
    x = ones_on(gpu, 3)
    gpu.status = 1
    with pytest.raises(Unavailable, match="the GPU failed: CUDA_ERROR_PLANTED"):
        x.relu()
    assert gpu.contexts == [ANOTHER]


def test_an_error_in_loading_is_an_error_too():
    pytest.importorskip("cupy")
    device = "type('Device', (contextlib.nullcontext,), dict(compute_capability='90', attributes=counts))"
    prelude = (
        f"import sys, contextlib, cupy; counts = dict(MultiProcessorCount=1); cupy.cuda.Device = {device}; "
    )
    run = python("-c", prelude + CHECK, CUDA_VISIBLE_DEVICES="")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "the GPU failed" in run.stderr
