"""The memory of this process. Only Linux says enough to measure it, and only glibc can be tuned."""

import ctypes
import gc
import re
import resource
from collections.abc import Callable
from pathlib import Path

# From malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
RESET_PEAK = "5"


def held_bytes() -> int | None:
    """Resident and in use, leaving out mapped files such as a library's code."""
    _give_back_slack()
    try:
        return _status()["RssAnon"]
    except (OSError, KeyError):
        return None


def peak_bytes(work: Callable[[], object]) -> int | None:
    """The most that `held_bytes` would be during `work`."""
    _give_back_slack()
    try:
        Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    except OSError:
        return None
    work()
    status = _status()
    return status["VmHWM"] - status.get("RssFile", 0) - status.get("RssShmem", 0)


def keep_freed_memory() -> None:
    """As the engine does. Without this, a peer would fault in the pages of each large result anew."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _give_back_slack() -> None:
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _status() -> dict[str, int]:
    lines = re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text())
    return {key: 1024 * int(kibibytes) for key, kibibytes in lines}
