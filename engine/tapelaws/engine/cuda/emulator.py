"""Runs the CUDA kernels on the host, and reports divergent threads, stray writes and misaligned vectors."""

import ctypes
import itertools
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from tapelaws.engine.cuda.driver import Driver
from tapelaws.engine.cuda.source import MAIN, cached_binary, kernel_sources
from tapelaws.model.refusals import Unavailable

# Fortified builds forbid the jumps between stacks that the fibers make.
FLAGS = ("-std=c++17", "-O2", "-fno-fast-math", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-fPIC", "-shared")
HOST_HEADER = "on_host.h"
# All ones is a NaN in both dtypes, so a read of a margin or of unwritten memory corrupts the result.
POISON = 0xFF
MARGIN = 1024
_UNTOUCHED_MARGIN = bytes([POISON]) * MARGIN


class KernelFault(RuntimeError):
    """A kernel did something that is undefined on a GPU."""


class EmulatedMemory:
    def __init__(self, size: int) -> None:
        self._block = np.full(MARGIN + size + MARGIN, POISON, np.uint8)
        self.elements = self._block.data[MARGIN:-MARGIN]
        self.ptr: int = self._block.ctypes.data + MARGIN

    def margins_are_intact(self) -> bool:
        return self._block[:MARGIN].tobytes() == self._block[-MARGIN:].tobytes() == _UNTOUCHED_MARGIN


class Emulator(Driver[EmulatedMemory]):
    # Few, so that small tensors already get the large tiles, and make the kernels loop over the grid.
    processors = 1
    max_blocks = 3

    def __init__(self, sources: Mapping[str, bytes] | None = None) -> None:
        header = Path(__file__).with_name(HOST_HEADER).read_bytes()
        self._library = _load({**(sources or kernel_sources()), HOST_HEADER: header})
        self._live: WeakValueDictionary[int, EmulatedMemory] = WeakValueDictionary()
        self._seeds = itertools.count(1)

    def allocate(self, size: int) -> EmulatedMemory | None:
        try:
            memory = EmulatedMemory(size)
        except MemoryError:
            return None
        self._live[memory.ptr] = memory
        return memory

    def upload(self, memory: EmulatedMemory, source: memoryview) -> None:
        memory.elements[: source.nbytes] = source

    def download(self, memory: EmulatedMemory, target: memoryview) -> None:
        target[:] = memory.elements[: target.nbytes]

    def launch(self, kernel: str, blocks: int, threads: int, argument: bytes) -> None:
        entry = getattr(self._library, kernel)
        entry.restype = ctypes.c_char_p
        if fault := entry(argument, blocks, threads, next(self._seeds) % 2**31):
            raise KernelFault(f"in {kernel}, {fault.decode()}")
        # Every kernel's argument starts with the address of its output, or with 0 if it has many.
        address = memoryview(argument).cast("P")[0]
        outputs = [self._live[address]] if address else list(self._live.values())
        if not all(output.margins_are_intact() for output in outputs):
            raise KernelFault(f"{kernel} wrote outside its output")


def _load(sources: Mapping[str, bytes]) -> ctypes.PyDLL:
    recipe = (FLAGS, platform.machine(), platform.libc_ver())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        path.write_bytes(cached_binary(sources, recipe, lambda: _compile(sources)))
        try:
            return ctypes.PyDLL(str(path))  # It holds the GIL, which guards the fibers.
        except OSError as error:
            raise Unavailable(f"cuda-emulated cannot load its kernels: {error}") from None


def _compile(sources: Mapping[str, bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_bytes(text)
        command = [*_compiler(), *FLAGS, "-include", HOST_HEADER, "-x", "c++", MAIN, "-o", "kernels.so"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if run.returncode != 0:
            raise Unavailable(
                f"cuda-emulated cannot compile its kernels with {command[0]}: {run.stderr.strip()}"
            )
        return Path(folder, "kernels.so").read_bytes()


def _compiler() -> list[str]:
    setting = os.environ.get("CXX", "").strip()
    for program, *flags in [shlex.split(setting)] if setting else [["c++"], ["g++"], ["clang++"]]:
        if found := shutil.which(program):
            return [str(Path(found).absolute()), *flags]
    raise Unavailable(f"cuda-emulated needs a C++ compiler, but {setting or 'c++'} is not on the PATH")
