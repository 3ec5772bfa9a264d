"""What runs in a backend's own process: it answers pickled requests, each with its length before it.

Unlike the pipe's JSON, a pickle keeps every bit, dtype and kind of error, and costs little.
"""

import faulthandler
import os
import pickle
import struct
import sys
from contextlib import suppress
from typing import IO, Any

import numpy as np

from tapelaws.backends import load
from tapelaws.backends.foreign import Foreign, described, run_guarded
from tapelaws.backends.importing import load_extensions
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import BackendFault, Refusal, our_own_code

_LENGTH = struct.Struct("<Q")


def framed(message: bytes) -> bytes:
    return _LENGTH.pack(len(message)) + message


def next_message(stream: IO[bytes]) -> bytes | None:
    """None if the stream ends first."""
    if len(header := stream.read(_LENGTH.size)) < _LENGTH.size:
        return None
    [length] = _LENGTH.unpack(header)
    return message if len(message := stream.read(length)) == length else None


class _Hosted:
    backend: Backend

    def answer(self, request: str, argument: Any) -> object:
        match request:
            case "load":
                name, extensions = argument
                load_extensions(extensions)
                self.backend = load(name)
            case "hello":
                return self.backend.hello()
            case "run":
                return run_guarded(self.backend, argument)
            case "script" if isinstance(self.backend, Foreign):
                return self.backend.script(argument)
        return None

    def pickled_answer(self, question: bytes) -> bytes:
        try:
            with our_own_code():
                answer = self.answer(*pickle.loads(question))
        except Refusal as error:
            # A backend's own subclass would not be found at the other end.
            ours = next(kind for kind in type(error).__mro__ if kind.__module__.startswith("tapelaws."))
            answer = ours(str(error))
        except KeyboardInterrupt:  # Ctrl-C does not reach this process, so the backend has raised it.
            answer = BackendFault("it raised KeyboardInterrupt")
        try:
            return pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return pickle.dumps(BackendFault(f"its answer is no result: {described(error)}"))


def host() -> None:
    requests, answers = _private_streams()
    faulthandler.enable()
    np.seterr(all="ignore")  # Cases overflow on purpose.
    hosted = _Hosted()
    with open(requests, "rb") as reader, open(answers, "wb") as writer:  # noqa: PTH123
        while question := next_message(reader):
            answer = hosted.pickled_answer(question)
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):  # The backend may have closed or replaced it.
                    stream.flush()
            writer.write(framed(answer))
            writer.flush()


def _private_streams() -> tuple[int, int]:
    """Takes standard input and output for ourselves, out of reach of native code and of child processes."""
    streams, nothing = (os.dup(0), os.dup(1)), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def let_go() -> None:
        for stream in streams:
            os.dup2(nothing, stream, inheritable=False)

    if hasattr(os, "fork"):  # A forked child that kept them would make a crash look like a hang.
        os.register_at_fork(after_in_child=let_go)
    return streams
