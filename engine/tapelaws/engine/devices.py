"""The devices by name. Each is set up on first use and then kept."""

import os
from functools import cache
from typing import TYPE_CHECKING

from tapelaws.engine import _native
from tapelaws.model.machine import usable_cores
from tapelaws.model.refusals import InvalidArgument, no_such

if TYPE_CHECKING:
    from tapelaws.engine.cuda.gpu import Gpu

DEVICES = ("cpu", "cuda", "cuda-emulated")
INSTRUCTION_SETS = ("portable", "avx2", "avx512")
MAX_THREADS = 1024
# With fewer elements than this to each, a second thread costs more than it saves.
GRAIN = 2**15


def device_named(name: str) -> _native.Device:
    if name not in DEVICES:
        raise InvalidArgument(no_such("device", name, DEVICES))
    return _set_up(name)


@cache
def _set_up(name: str) -> _native.Device:
    if name == "cpu":
        return _native.cpu_device(instruction_set(), thread_count(), GRAIN)
    if name == "cuda":
        return _native.gpu_device(name, gpu())
    from tapelaws.engine.cuda.emulator import Emulator

    return _native.emulated_device(name, Emulator())


@cache
def gpu() -> "Gpu":
    from tapelaws.engine.cuda.gpu import Gpu

    return Gpu()


def instruction_set() -> str:
    """The widest that this processor runs and `TAPELAWS_ISA` allows."""
    cap = os.environ.get("TAPELAWS_ISA") or INSTRUCTION_SETS[-1]
    if cap not in INSTRUCTION_SETS:
        raise InvalidArgument("TAPELAWS_ISA: " + no_such("instruction set", cap, INSTRUCTION_SETS))
    return _native.instruction_sets()[: INSTRUCTION_SETS.index(cap) + 1][-1]


def thread_count() -> int:
    """`TAPELAWS_THREADS`, or else the number of cores that this process may use."""
    setting = os.environ.get("TAPELAWS_THREADS", "").strip()
    if not setting:
        return len(usable_cores())
    if not setting.isdecimal() or not 1 <= float(setting) <= MAX_THREADS:
        raise InvalidArgument(f"TAPELAWS_THREADS must be a number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting)
