"""A child process that is asked a line and answers a line, and may die or hang at any point."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO

from tapelaws.backends.process_trees import ProcessTree
from tapelaws.model import limits
from tapelaws.model.refusals import BackendFault

STDERR_BYTES = 2000
GRACE_SECONDS = 1
_LONGEST_WAIT_SECONDS = 0.2
"""On Windows, Ctrl-C is heard only between two waits."""


class Hung(BackendFault):
    """It gave no answer in time."""


class Died(BackendFault):
    """It ended, or must be ended, so the next case needs a new process."""


class Process:
    """Windows cannot poll a pipe. So one thread writes and another reads, and the caller keeps the time."""

    def __init__(self, command: str | Sequence[str]) -> None:
        """A string is a command for the shell."""
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._tree, self._was_asked = ProcessTree(command, self._errors), False
        self._questions, self._wanted = SimpleQueue[bytes | None](), SimpleQueue[bool]()
        self._answers = SimpleQueue[bytes | Exception | None]()
        self._threads = [
            Thread(target=self._write_questions, args=[self._tree.root.stdin], daemon=True),
            Thread(target=self._read_answers, args=[self._tree.root.stdout], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def ask(self, question: bytes, seconds: float) -> bytes:
        # Before the first question, it may already have said why it cannot start.
        if self._was_asked and self.standard_error(most=1):
            self._errors.truncate(self._errors.seek(0))  # The child shares this position.
        self._was_asked, deadline = True, time.monotonic() + seconds
        self._questions.put(self.framed(question))
        self._wanted.put(True)
        while (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                answer = self._answers.get(timeout=min(left, _LONGEST_WAIT_SECONDS))
                if isinstance(answer, bytes):
                    return answer
                raise answer or Died(f"it {self._ending()} without an answer{self.said()}")
        raise Hung(f"it gave no answer in {seconds:g} s{self.said()}")

    def standard_error(self, most: int | None = None) -> str:
        """What it has written there since the last question, or the last `most` bytes of that."""
        if not (size := os.fstat(self._errors.fileno()).st_size):
            return ""
        self._errors.seek(max(size - most, 0) if most else 0)
        return self._errors.read().decode(errors="replace")

    def said(self) -> str:
        """The end of its standard error since the last question, as the end of a sentence."""
        text = self.standard_error(STDERR_BYTES).strip()
        return f"; its standard error:\n{text}" if text else ""

    def close(self, grace: float = 0) -> None:
        self._questions.put(None)
        self._wanted.put(False)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._tree.root.wait(grace)
        finally:
            self._tree.end()
            for thread in self._threads:
                thread.join(GRACE_SECONDS)  # A process that has left the tree may still hold a pipe.
            self._errors.close()

    def framed(self, question: bytes) -> bytes:
        return question + b"\n"

    def next_answer(self, output: IO[bytes]) -> bytes | None:
        """None if the output ends first."""
        while (line := output.readline(limits.MAX_LINE_BYTES + 1)).endswith(b"\n"):
            if not line.isspace():
                return line[:-1]
        if len(line) > limits.MAX_LINE_BYTES:
            raise Died(f"its answer is longer than the limit of {limits.in_units(limits.MAX_LINE_BYTES)}")
        return None

    def _write_questions(self, stream: IO[bytes]) -> None:
        with suppress(OSError), stream:  # Reading will show that it has ended.
            while (question := self._questions.get()) is not None:
                stream.write(question)
                stream.flush()

    def _read_answers(self, stream: IO[bytes]) -> None:
        with stream:
            while self._wanted.get():
                try:
                    self._answers.put(self.next_answer(stream))
                except Exception as error:
                    self._answers.put(error)

    def _ending(self) -> str:
        try:
            status = self._tree.root.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its standard output"
        if os.name == "nt":  # It has no signals, and its crashes are known by codes like 0xc0000005.
            return f"exited with status {status if status < 256 else hex(status)}"
        number = -status if status < 0 else status - 128  # A shell reports a signal as 128 and its number.
        if number in signal.valid_signals():
            return f"was ended by signal {number} ({signal.strsignal(number)})"
        return f"exited with status {status}"
