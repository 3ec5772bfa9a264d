"""The options `--tapelaws-backend`, which adds a test for each law of `certify`, and `--tapelaws-check`.

pytest loads this wherever tapelaws is installed, so it imports nothing more until it is asked for.
"""

from __future__ import annotations  # Before version 7, pytest has no public names for these types.

from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    def add(name: str, meaning: str, **settings: Any) -> None:
        parser.getgroup("tapelaws").addoption(f"--tapelaws-{name}", help=meaning, **settings)

    repeated = {"action": "append", "default": []}
    add("check", "add a Hypothesis test for each law of check, on a backend of ours", metavar="B", **repeated)
    add("backend", "add a test for each law of certify, on this backend: a name, or module:attr", metavar="B")
    add("command", "the same, for a program on the pipe", metavar="CMD")
    add("load", "first import this module or .py file, which may add ops and laws", metavar="M", **repeated)
    add("require", "correct (default), repeatable, ordered or bitwise", metavar="LEVEL", default="correct")
    add("seed", "the seed of certify's cases (default: 0)", metavar="N", type=int, default=0)
    add("scale", "this many times the usual cases (default: 1)", metavar="X", type=float, default=1)
    sizes = ("small", "large", "huge")
    add("size", "small, large (default) or huge", metavar="S", default="large", choices=sizes)
    add("dtype", "all the cases of this dtype, and no others", metavar="D", **repeated)
    add("timeout", "seconds for the backend to answer a case", metavar="S", type=float)
    add("in-process", "run the backend in pytest's process, for a debugger", action="store_true")
    add("waivers", "a TOML file of known failures", metavar="F")
    add("failures", "where failing cases are saved (default: failures)", metavar="DIR", default="failures")
    for report, name in {"json": "JSON", "junit": "JUnit XML", "html": "an HTML page"}.items():
        add(report, f"write the certificate as {name}", metavar="F")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.tapelaws_backend or config.option.tapelaws_command or config.option.tapelaws_check:
        if not hasattr(pytest, "Config"):
            raise pytest.UsageError(f"tapelaws: its options need pytest 7 or later, not {pytest.__version__}")
        from tapelaws.certify.pytest_items import Plugin

        config.pluginmanager.register(Plugin(config), "tapelaws-items")
