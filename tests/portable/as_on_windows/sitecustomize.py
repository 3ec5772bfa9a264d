"""On PYTHONPATH, this hides the engine, and hides from tapelaws what Python lacks on Windows.

Other libraries keep all of it, since here they take their own paths for POSIX.
"""

import builtins
import sys
from types import SimpleNamespace

MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
NAMES = {
    "os": "fork getpgid getuid killpg mkfifo pread register_at_fork sched_getaffinity sched_setaffinity "
    "set_blocking setpgid setsid sysconf uname O_NONBLOCK",
    "select": "epoll poll",
    "selectors": "EpollSelector PollSelector",
    "signal": "alarm setitimer SIGALRM SIGBUS SIGCONT SIGHUP SIGKILL SIGPIPE SIGSTOP",
}
usual_import = builtins.__import__


def import_as_on_windows(name, globals=None, *arguments, **settings):
    is_ours = str((globals or {}).get("__name__")).startswith("tapelaws.")
    if is_ours and name in MODULES:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = usual_import(name, globals, *arguments, **settings)
    if is_ours and name in NAMES:
        return SimpleNamespace(
            **{key: x for key, x in vars(module).items() if key not in NAMES[name].split()}
        )
    return module


builtins.__import__ = import_as_on_windows
sys.modules["tapelaws.engine._native"] = None
