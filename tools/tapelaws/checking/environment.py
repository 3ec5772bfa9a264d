"""Where a run took place, for its reports."""

import os
import platform
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tapelaws.model.machine import processor


def environment(libraries: Mapping[str, str] | None = None) -> dict[str, Any]:
    ours = {package: _version_of(package) for package in ("tapelaws", "numpy", "hypothesis")}
    return {
        "versions": {**(libraries or {}), "python": platform.python_version(), **ours},
        "platform": platform.platform(),
        "hardware": {"processor": processor(), "cores": os.cpu_count()},
    }


def _version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
