"""A child process that is asked a line and answers a line, and may die or hang at any point."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from tapelaws.model import limits
from tapelaws.model.refusals import BackendFault

STDERR_BYTES = 2000
READ_BYTES = 1 << 16
GRACE_SECONDS = 1
_LONGEST_WAIT_SECONDS = 3600
# Its input is a pipe that we alone hold, so it wakes up however we end, even by SIGKILL.
_GUARD = 'read _; kill -s KILL -- "-$0"'


class Hung(BackendFault):
    """It gave no answer in time."""


class Died(BackendFault):
    """It ended, or must be ended, so the next case needs a new process."""


class Process:
    def __init__(self, command: str | Sequence[str]) -> None:
        """A string is a command for the shell."""
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        pipe = subprocess.PIPE
        # In a session of its own, so that whatever the command starts can be ended with it.
        self._child = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            stdin=pipe,
            stdout=pipe,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,
        )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self._child.pid)],
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        self._stdin, self._stdout = self._child.stdin, self._child.stdout
        os.set_blocking(self._stdin.fileno(), False)
        self._unread, self._was_asked = bytearray(), False
        self._searched = 0
        """There is no line end before this. A long line comes in thousands of pieces."""

    def ask(self, question: bytes, seconds: float) -> bytes:
        """Writes and reads at once, so that neither side waits on a full pipe."""
        # Before the first question, it may already have said why it cannot start.
        if self._was_asked and self.standard_error(most=1):
            self._errors.truncate(self._errors.seek(0))  # The child shares this position.
        self._was_asked = True
        unsent, deadline = memoryview(self.framed(question)), time.monotonic() + seconds
        unsent = unsent[self._write(unsent) :]
        with selectors.PollSelector() as selector:
            if unsent:
                selector.register(self._stdin, selectors.EVENT_WRITE)
            selector.register(self._stdout, selectors.EVENT_READ)
            while (answer := self.next_answer()) is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise Hung(f"it gave no answer in {seconds:g} s{self.said()}")
                for key, _ in selector.select(min(left, _LONGEST_WAIT_SECONDS)):
                    if key.fileobj is self._stdout:
                        self._read()
                        continue
                    unsent = unsent[self._write(unsent) :]
                    if not unsent:
                        selector.unregister(self._stdin)
        return answer

    def standard_error(self, most: int | None = None) -> str:
        """What it has written there since the last question, or the last `most` bytes of that."""
        size = os.fstat(self._errors.fileno()).st_size
        start = max(size - most, 0) if most else 0
        return os.pread(self._errors.fileno(), size - start, start).decode(errors="replace") if size else ""

    def said(self) -> str:
        """The end of its standard error since the last question, as the end of a sentence."""
        text = self.standard_error(STDERR_BYTES).strip()
        return f"; its standard error:\n{text}" if text else ""

    def close(self, grace: float = 0) -> None:
        self._stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(grace)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            with self._guard:
                self._guard.kill()
            self._child.wait()
            self._stdout.close()
            self._errors.close()

    def framed(self, question: bytes) -> bytes:
        return question + b"\n"

    def next_answer(self) -> bytes | None:
        while (end := self._unread.find(b"\n", self._searched, limits.MAX_LINE_BYTES + 1)) >= 0:
            line = bytes(self._unread[:end])
            del self._unread[: end + 1]
            self._searched = 0
            if line.strip():
                return line
        self._searched = len(self._unread)
        if self._searched > limits.MAX_LINE_BYTES:
            raise Died(f"its answer is longer than the limit of {limits.in_units(limits.MAX_LINE_BYTES)}")
        return None

    def _write(self, unsent: memoryview) -> int:
        try:
            return self._stdin.write(unsent) or 0
        except BrokenPipeError:
            return len(unsent)  # Reading will show that it has ended.

    def _read(self) -> None:
        chunk = self._stdout.read(READ_BYTES)
        if not chunk:
            raise Died(f"it {self._ending()} without an answer{self.said()}")
        self._unread += chunk

    def _ending(self) -> str:
        try:
            status = self._child.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its standard output"
        number = -status if status < 0 else status - 128  # A shell reports a signal as 128 and its number.
        if number in signal.valid_signals():
            return f"was ended by signal {number} ({signal.strsignal(number)})"
        return f"exited with status {status}"
