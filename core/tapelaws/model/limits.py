"""How much tapelaws reads, and how much memory it lets an input ask for. docs/formats.md has the table."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from tapelaws.model.refusals import OutOfMemory

MAX_DOCUMENT_BYTES = 1 << 30
"""A file of JSON or TOML."""
MAX_BULK_BYTES = 64 << 30
"""Any other file that is read whole: state, once it is unzipped; weights; text for shards."""
MAX_LINE_BYTES = 256 << 20
"""One JSON text, such as a case or a line on the pipe."""
MAX_DEPTH = 100
MAX_ENTRIES = 2_000_000
"""The nodes of a tape, and likewise steps, parameters and groups."""

MAX_CASE_MEMORY = 8 << 30
MAX_SPREAD = 256
"""How many times its own size a strided layout may take."""
MAX_SEEK = 2**40

MAX_TRAINING_MEMORY = 1 << 40
MAX_WEIGHTS = 2**31
MAX_LAYERS = 10_000
MAX_BATCH_TOKENS = 2**22

_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


@cache
def machine_memory() -> int:
    """Beyond this an allocation need not fail: the system may grant it, and then kill the process."""
    import psutil

    installed = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(installed, int(_CONTAINER_MEMORY.read_text()))
    return installed


def readable(limit: int) -> int:
    """Whatever is read whole is copied at least once, so it may fill only half of the memory."""
    return min(limit, machine_memory() // 2)


def require_within(limit: int, what: str, size: int) -> None:
    if size > limit:
        raise OutOfMemory(f"{what} would need about {in_units(size)}, and the limit is {in_units(limit)}")


def require_memory(what: str, size: int) -> None:
    if size > machine_memory():
        raise OutOfMemory(
            f"{what} would need about {in_units(size)}, and this machine has {in_units(machine_memory())}"
        )


def in_units(size: int) -> str:
    units = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(max(size.bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{size / 1024**power:.4g} {units[power]}"
