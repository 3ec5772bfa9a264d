"""`pytest --tapelaws-backend module:attr` adds one test for each law of a certificate.

pytest loads this wherever tapelaws is installed, so it imports nothing more until it is asked for.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tapelaws", "certifying a backend with tapelaws").addoption
    add(
        "--tapelaws-backend",
        metavar="B",
        help="add a test for each law, on this backend: a name, or module:attr",
    )
    add("--tapelaws-command", metavar="CMD", help="the same, for a program on the pipe")
    add(
        "--tapelaws-require",
        metavar="LEVEL",
        default="correct",
        help="correct (default), repeatable, ordered or bitwise",
    )
    add("--tapelaws-seed", metavar="N", type=int, default=0, help="the seed of the cases (default: 0)")
    add("--tapelaws-timeout", metavar="S", type=float, help="seconds for the backend to answer a case")
    add(
        "--tapelaws-in-process",
        action="store_true",
        help="run the backend in pytest's process, for a debugger",
    )
    add("--tapelaws-waivers", metavar="F", help="a TOML file of known failures")
    add(
        "--tapelaws-failures",
        metavar="DIR",
        default="failures",
        help="where failing cases are saved (default: failures)",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.tapelaws_backend or config.option.tapelaws_command:
        from tapelaws.certify.pytest_items import Session

        config.pluginmanager.register(Session(config), "tapelaws-session")
