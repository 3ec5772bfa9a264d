"""What follows the header in an optimizer's state file. docs/state-files.md has the tables."""

from collections.abc import Iterable, Sequence

from tapelaws.formats.binary import Reader, pack, size_of, tensor_parts
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.ranges import COUNT_LIMIT
from tapelaws.model.refusals import InvalidState
from tapelaws.model.states import Group, Kept, LeafState

# As `struct` has them: the number of parameters and lr; and a group's lr, start and end.
HEAD = "Id"
_GROUP = "dqq"


def payload(state: LeafState, has_counts: bool) -> Iterable[bytes | memoryview]:
    rule = OPTIMIZERS[state.rule]
    settings = [pack("d", state.settings[name]) for name in rule.stored]
    head = [pack(HEAD, len(state.kept), state.lr)]
    yield from settings + head if rule.name == "adamw" else head + settings
    for kept in state.kept:
        for buffer in kept.buffers[: len(rule.buffers)]:
            yield from tensor_parts(buffer)
        if has_counts:
            yield pack("q", kept.steps)
    groups = state.groups if rule.has_group_table else ()
    yield pack("I", len(groups))
    yield from (pack(_GROUP, *group) for group in groups)


def read_payload(reader: Reader, kind: str, has_counts: bool, one_step_count: bool = False) -> LeafState:
    rule, names = OPTIMIZERS[kind], OPTIMIZERS[kind].stored
    if kind == "adamw":
        *settings, size, lr = reader.unpack("d" + HEAD, "the settings")
    else:
        size, lr, *settings = reader.unpack(HEAD + "d" * len(names), "the settings")
    steps = read_count(reader, "the step count") if has_counts and one_step_count else 0
    reader.require_entries(size, 1, "parameters")
    kept = []
    for index in range(size):
        buffers = tuple(reader.tensor(f"{buffer} of parameter {index}") for buffer in rule.buffers)
        if has_counts and not one_step_count:
            steps = read_count(reader, f"the step count of parameter {index}")
        kept.append(Kept(steps, buffers))
    [count] = reader.unpack("I", "the group table")
    reader.require_entries(count, size_of(_GROUP), "groups")
    groups = [Group(*reader.unpack(_GROUP, "the group table")) for _ in range(count)]
    if groups and not rule.has_group_table:
        raise InvalidState(f"it has a group table, which an FDLO file of {rule.title} may not")
    require_partition(groups, size)
    return LeafState(kind, lr, dict(zip(names, settings, strict=True)), kept, groups)


def read_count(reader: Reader, what: str) -> int:
    [count] = reader.unpack("q", what)
    if not 0 <= count < COUNT_LIMIT:
        raise InvalidState(f"{what} is {count}, which no run can reach")
    return int(count)


def require_partition(groups: Sequence[Group], size: int) -> None:
    """Groups follow each other, and together cover every parameter."""
    start = 0
    for index, group in enumerate(groups):
        if not start == group.start <= group.end <= size:
            raise InvalidState(
                f"group {index} runs from {group.start} to {group.end}, "
                f"but must run from {start} to at most {size}"
            )
        start = group.end
    if groups and start != size:
        raise InvalidState(f"the groups cover {start} of {size} parameters")
