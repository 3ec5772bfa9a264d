"""A child process that is ended with everything that it has started, however we end, even by SIGKILL.

A guard does the ending. It reads the child's id, and acts when another line comes or its input closes.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

_GROUP_GUARD = 'read id; read _; kill -s KILL -- "-$id"'
# Or the console would hand Ctrl-C to the child and the guard too.
_OWN_GROUP_ON_WINDOWS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class ProcessTree:
    def __init__(self, command: str | Sequence[str], errors: IO[bytes]) -> None:
        """A string is a command for the shell."""
        # A process group also holds those whose parent has ended, so it is used wherever there are any.
        guard = ["/bin/sh", "-c", _GROUP_GUARD] if hasattr(os, "killpg") else [sys.executable, "-P", __file__]
        self._guard = _started(guard, subprocess.DEVNULL, subprocess.DEVNULL)
        self.root = _started(command, subprocess.PIPE, errors)
        assert self._guard.stdin is not None
        self._guard.stdin.write(b"%d\n" % self.root.pid)
        self._guard.stdin.flush()

    def end(self) -> None:
        self._guard.communicate(b"\n")
        self.root.kill()  # In case the guard was killed first.
        self.root.wait()


def _started(command: str | Sequence[str], output: int, errors: int | IO[bytes]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        shell=isinstance(command, str),
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=errors,
        start_new_session=True,
        creationflags=_OWN_GROUP_ON_WINDOWS,
    )


def _guard_without_groups() -> None:
    import psutil

    root, born = int(sys.stdin.readline()), psutil.Process().create_time()
    sys.stdin.readline()
    # On Windows a process names its parent even after that has ended. Ids are used again, so one that is
    # older than this guard had another parent.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid == root or (process.ppid() == root and process.create_time() >= born):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        member.kill()


if __name__ == "__main__":
    _guard_without_groups()
