"""Lets a loop finish its turn when it is told to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event, and takes effect when the block ends. A second does not
    wait."""
    wanted, heard = threading.Event(), []
    may_listen = threading.current_thread() is threading.main_thread()
    usual = {
        number: handler
        for number, handler in _DEFAULTS.items()
        if may_listen and signal.getsignal(number) == handler
    }

    def stop_listening() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        heard.append(number)
        wanted.set()
        stop_listening()

    for number in usual:
        signal.signal(number, note)
    try:
        yield wanted
    finally:
        stop_listening()
    if heard:
        signal.raise_signal(heard[0])
