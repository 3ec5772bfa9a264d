"""Where a run took place, for its reports."""

import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any


def environment(libraries: Mapping[str, str] | None = None) -> dict[str, Any]:
    ours = {package: _version_of(package) for package in ("tapelaws", "numpy", "hypothesis")}
    return {
        "versions": {**(libraries or {}), "python": platform.python_version(), **ours},
        "platform": platform.platform(),
        "hardware": {"processor": _processor(), "cores": os.cpu_count()},
    }


def _version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"


def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1]
    return platform.processor() or platform.machine()
