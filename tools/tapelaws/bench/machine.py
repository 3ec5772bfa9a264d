"""How a process is held to some of its cores."""

import os
import re
from pathlib import Path

from tapelaws.model.machine import usable_cores
from tapelaws.model.refusals import InvalidArgument

THREAD_VARIABLES = (
    *("TAPELAWS_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "PJRT_NPROC"),  # Apple's Accelerate, and XLA.
)


def cores_for(threads: int) -> list[int]:
    """Of those that this process may use. Two share a physical core only if there are no others."""
    if threads > len(usable := usable_cores()):
        raise InvalidArgument(f"--threads {threads} is more than the cores that may be used, {len(usable)}")
    # The last ones, since core 0 tends to serve the interrupts.
    return sorted(usable, key=lambda core: (not _is_first_sibling(core), -core))[:threads]


def thread_settings(threads: int) -> dict[str, str]:
    """Environment variables, which each library reads as it starts."""
    # Inductor would keep a pool of compilers running beside the timed code.
    return dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


def confine_to(cores: list[int]) -> None:
    """This binds every thread and process started afterwards, even of a library that reads no variable."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)


def _is_first_sibling(core: int) -> bool:
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
    except OSError:
        return True
    return re.split(r"\D", siblings)[0] == str(core)
