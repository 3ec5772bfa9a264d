"""That the emulator exposes faulty kernels, and what the launch code asks of a device."""

from collections import Counter

import numpy as np
import pytest

from support import check_law, python
from tapelaws.drivers.gpt import initial_weights
from tapelaws.drivers.training import Trainer
from tapelaws.engine import Parameter, _native
from tapelaws.engine.backend import EngineBackend
from tapelaws.engine.cuda import emulator, source
from tapelaws.engine.cuda.emulator import Emulator, KernelFault
from tapelaws.engine.optim import Adam, AdamW, MultiOptimizer, clip_grad_norm
from tapelaws.laws import Violation, select
from tapelaws.model import OutOfMemory, Unavailable
from tapelaws.model.training_cases import Settings

PLANTED = {
    "no barrier after the stores": (("matmul.cuh", "__syncthreads();", ""), ("edges.products", Violation)),
    "one slab where two are needed": (("matmul.cuh", "side ^= 1;", ""), ("edges.products", Violation)),
    "a barrier that some threads skip": (
        ("matmul.cuh", "__syncthreads();", "if (threadIdx.x) __syncthreads();"),
        ("value.matmul", KernelFault),
    ),
    "a vector that is not aligned": (
        ("feed.cuh", "aligned_ && left", "left"),
        ("edges.products", KernelFault),
    ),
    "a write past the end": (("map.cuh", "element < end", "element <= end"), ("value.relu", KernelFault)),
    "a read past the end": (
        ("warp.cuh", "begin + i * kStep < end", "begin + i * kStep <= end"),
        ("sum.fast_order", Violation),
    ),
}


@pytest.mark.parametrize(
    "fault", [pytest.param(fault, marks=[pytest.mark.slow] * (k % 2)) for k, fault in enumerate(PLANTED)]
)
def test_a_planted_fault_is_caught(fault, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(emulator, "FLAGS", (*emulator.FLAGS, "-Og"))  # It compiles in half the time.
    (file, right, wrong), (law, error) = PLANTED[fault]
    sources = source.kernel_sources()
    assert sources[file].count(right.encode()) == 1
    sources[file] = sources[file].replace(right.encode(), wrong.encode())
    few_maps = b"X(fill) X(copy) X(add) X(mul) X(relu) X(relu_vjp)"  # The others take long to compile.
    sources[source.MAIN] = sources[source.MAIN].replace(b"TAPELAWS_MAPS(X)", few_maps)
    backend = EngineBackend(_native.emulated_device("faulty", Emulator(sources)))
    [finding] = check_law(*select(law), backend, effort=0).findings
    assert isinstance(finding.found.error.__cause__ or finding.found.error, error)


class Watched(Emulator):
    def __init__(self):
        super().__init__()
        self.calls, self.before = Counter(), lambda name: None

    def __getattribute__(self, name):
        if name in ("allocate", "upload", "download", "launch"):
            self.before(name)
            self.calls[name] += 1
        return super().__getattribute__(name)


@pytest.fixture
def watched():
    driver = Watched()
    return driver, _native.emulated_device("watched", driver)


def loss_on(device, w):
    tape = _native.Tape(device, True)
    return (tape.constant(np.ones((4, 3))) @ tape.leaf(w)).relu().cross_entropy([0, 1, 0, 1])


def test_data_stays_on_the_device(watched):
    (driver, device), w = watched, Parameter(np.ones((3, 2)))
    loss_on(device, w).backward()
    assert (driver.calls["upload"], driver.calls["download"]) == (3, 0)
    loss = loss_on(device, w)
    assert (driver.calls["upload"], driver.calls["download"]) == (5, 0)  # The inputs and the labels.
    loss.backward()
    assert (driver.calls["upload"], driver.calls["download"]) == (5, 0)


def test_running_out_of_memory_anywhere_in_a_pass_changes_nothing(watched):
    (driver, device), w = watched, Parameter(np.arange(6.0).reshape(3, 2))
    loss = loss_on(device, w)
    loss.backward()
    once, refused = w.grad, 0

    def fail_next(name):
        if name == "allocate" and driver.calls[name] == refused:
            raise OutOfMemory("planted")

    driver.before = fail_next
    while True:
        driver.calls.clear()
        try:
            loss.backward()
            break
        except OutOfMemory:
            refused += 1
            assert (loss.grad, w.grad.tolist()) == (1, once.tolist())
    assert refused > 5
    assert (loss.grad, w.grad.tolist()) == (2, (2 * once).tolist())


def test_a_step_of_many_parameters_is_one_launch_and_copies_no_state(watched):
    (driver, device), params = watched, {str(k): Parameter(np.ones(k + 1)) for k in range(20)}
    for w in params.values():
        _native.Tape(device, False).leaf(w).backward()
    optimizer = MultiOptimizer([AdamW(), Adam()], [lambda name, g: g.size % 2], params)
    optimizer.step()
    driver.calls.clear()
    optimizer.step()
    assert driver.calls == {"allocate": 1, "upload": 1, "launch": 1}  # The first two are for its table.


@pytest.mark.parametrize("count", [2, 20])
def test_clipping_takes_a_launch_for_each_level_of_the_tree_and_one_to_scale(watched, count):
    (driver, device), params = watched, [Parameter(np.ones(4000 + 97 * k)) for k in range(count)]
    for w in params:
        _native.Tape(device, False).leaf(w).backward()
    driver.calls.clear()
    clip_grad_norm(params, 1.0)
    assert (driver.calls["launch"], driver.calls["download"]) == (3, 1)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_launches_and_transfers_of_a_training_step(watched, layers):
    driver, device = watched
    settings = Settings(layers=layers, width=8, heads=2, context=4, batch_size=2, vocab_size=5, clip=1e-3)
    trainer, ids = Trainer(EngineBackend(device), settings, initial_weights(settings)), np.ones((2, 4), int)
    driver.calls.clear()
    trainer.step(ids, ids)
    assert driver.calls["launch"] == 31 + 69 * layers
    # Up: the mask, the scale, the ids twice, the targets, and three tables. Down: the loss and the norm.
    assert (driver.calls["upload"], driver.calls["download"]) == (8, 2)


@pytest.mark.parametrize(
    ("columns", "kind"), [(1024, "in_warp"), (1025, "in_block"), (8192, "in_block"), (8193, "fast")]
)
def test_a_softmax_row_stays_in_registers_where_it_fits(watched, columns, kind):
    (driver, device), kernels = watched, []
    driver.launch = lambda kernel, *_: kernels.append(kernel)
    x = _native.Tape(device, True).leaf(np.ones((1, columns), np.float32))
    x.softmax().cross_entropy([0])
    assert kernels[:2] == [f"softmax_{kind}_float32", f"log_softmax_{kind}_float32"]


def test_running_out_of_memory_anywhere_in_a_step_changes_nothing(watched):
    (driver, device), params = watched, [Parameter(np.ones(3)) for _ in range(2)]
    for w in params:
        _native.Tape(device, False).leaf(w).backward()
    optimizer = Adam(params)
    for allowed in range(5):

        def fail(name, allowed=allowed):
            if name == "allocate" and driver.calls[name] == allowed:
                raise OutOfMemory("planted")

        driver.calls.clear()
        driver.before = fail
        with pytest.raises(OutOfMemory):
            optimizer.step()
        assert [w.value.tolist() for w in params] == [[1, 1, 1]] * 2
        assert (optimizer.step_count, list(optimizer.snapshot().kept)) == (0, [(0, (None, None))] * 2)


def test_a_tape_cannot_be_entered_while_the_driver_runs(watched):
    driver, device = watched
    x = _native.Tape(device, False).leaf(1.0)
    driver.before = lambda name: x.relu()
    with pytest.raises(Unavailable, match="inside one of its own calls"):
        x.backward()


def test_a_damaged_cache_entry_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert source.cached_binary({}, "recipe", lambda: b"first") == b"first"
    assert source.cached_binary({}, "recipe", lambda: b"second") == b"first"
    [entry] = (tmp_path / "tapelaws").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert source.cached_binary({}, "recipe", lambda: b"third") == b"third"


def test_without_a_compiler_it_says_so(tmp_path):
    run = python(
        "-m",
        "tapelaws.cli",
        "check",
        "--backend",
        "cuda-emulated",
        CXX="no-such-c++",
        XDG_CACHE_HOME=str(tmp_path),
    )
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "needs a C++ compiler" in run.stderr
