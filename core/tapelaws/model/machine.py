"""What this machine has."""

import os
import platform
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def processor() -> str:
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])
    return platform.processor() or platform.machine()


def usable_cores() -> Collection[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
