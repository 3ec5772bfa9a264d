"""The CuPy driver without a GPU: its refusals, and its calls against a stand-in for CuPy."""

import ctypes
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support import assert_holds, python
from tapelaws.engine import _native
from tapelaws.engine.backend import EngineBackend
from tapelaws.engine.cuda.emulator import Emulator
from tapelaws.engine.cuda.gpu import Gpu
from tapelaws.laws import select

CHECK = "from tapelaws.cli.main import main; sys.exit(main(['check', '--backend', 'cuda']))"


@pytest.mark.parametrize("prelude", ["import sys; ", "import sys; sys.modules['cupy'] = None; "])
def test_without_a_gpu_or_cupy_it_says_so_and_exits_2(prelude):
    run = python("-c", prelude + CHECK, CUDA_VISIBLE_DEVICES="")
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "GPU" in run.stderr


def cupy_on(emulator):
    class Device(nullcontext):
        compute_capability = "90"
        attributes = {"MultiProcessorCount": 1}  # noqa: RUF012

    class Module:
        def load(self, cubin):
            self.cubin = cubin

        def get_function(self, name):
            assert name.encode() + b"\0" in self.cubin

            def launch(grid, block, arguments):
                [by_value] = arguments
                assert by_value.size == 1
                emulator.launch(name, *grid, *block, by_value.tobytes())

            return launch

    def alloc(size):
        memory = emulator.allocate(size)
        return SimpleNamespace(
            ptr=memory.ptr,
            copy_from_host=lambda address, size: ctypes.memmove(memory.ptr, address, size),
            copy_to_host=lambda address, size: ctypes.memmove(address, memory.ptr, size),
        )

    stream = SimpleNamespace(null=nullcontext())
    return SimpleNamespace(cuda=SimpleNamespace(Device=Device, Module=Module, alloc=alloc, Stream=stream))


def test_every_kernel_that_the_driver_asks_for_is_in_the_cubin(monkeypatch):
    pytest.importorskip("tapelaws.engine.cuda.nvrtc")
    monkeypatch.setitem(sys.modules, "cupy", cupy_on(Emulator()))
    backend = EngineBackend(_native.cuda_device("cuda", Gpu()))
    for law in select("backward.chain_rule", "edges.sums", "rule.edges"):
        assert_holds(law, backend, examples=60)


def test_an_error_in_loading_is_a_refusal_too():
    pytest.importorskip("cupy")
    device = "type('Device', (contextlib.nullcontext,), dict(compute_capability='90', attributes=counts))"
    prelude = (
        f"import sys, contextlib, cupy; counts = dict(MultiProcessorCount=1); cupy.cuda.Device = {device}; "
    )
    run = python("-c", prelude + CHECK, CUDA_VISIBLE_DEVICES="")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "the GPU failed" in run.stderr
