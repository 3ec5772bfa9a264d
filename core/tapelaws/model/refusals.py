"""Every way in which tapelaws says no. Whatever was refused has changed nothing."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

_LONGEST_NAME = 80
_MOST_LISTED = 16
_FRAMES_NAMED = 4
_MOST_LISTED_AFTER_A_GUESS = 4


class Refusal(Exception):
    """The base of the errors that tapelaws raises. The class names the cause and the message gives the
    particulars."""


class InvalidArgument(Refusal):
    """An argument or setting is not one of those allowed."""


class InvalidCase(Refusal):
    """A case does not follow the case format."""


class FileError(Refusal):
    """A file cannot be read or written."""


class Unsupported(Refusal):
    """The request may be valid, but this backend or release does not implement it."""


class Unavailable(Refusal):
    """This machine or process lacks something that the request needs, such as a GPU."""


class EngineMissing(Unavailable, ImportError):
    """This copy of tapelaws was installed without its compiled engine."""


class OutOfMemory(Refusal):
    """There is not enough memory for the result, or it would take more than the limit."""


class DtypeMismatch(Refusal):
    """Two operands differ in dtype, or the engine is given an array that is not float32 or float64."""


class RankExceeded(Refusal):
    """A tensor would have more than 8 axes."""


class CapacityExceeded(Refusal):
    """The non-zero extents of a tensor would multiply to more than 2^48."""


class ValueCountMismatch(Refusal):
    """The number of values is not the number of elements in the shape."""


class IncompatibleBroadcast(Refusal):
    """Two shapes do not broadcast."""


class AxisOutOfBounds(Refusal):
    """An axis does not exist."""


class DuplicateAxis(Refusal):
    """An axis is listed twice."""


class IndexOutOfRange(Refusal):
    """An index, or a bound of a slice, is negative or lies beyond its axis."""


class EmptyReduction(Refusal):
    """A maximum is taken over an axis of extent 0."""


class ShapeMismatch(Refusal):
    """A tensor does not have exactly the shape that its place requires."""


class UnknownNode(Refusal):
    """A node is not on this tape."""


class DanglingOperand(Refusal):
    """A node names an operand that is not older than itself."""


class RankMismatch(Refusal):
    """An operand of a matrix product has fewer than 2 axes, or a transpose lists too few or too many."""


class InnerDimensionMismatch(Refusal):
    """The operands of a matrix product disagree on the axis that is summed over."""


class NotLogits(Refusal):
    """The operand of a cross-entropy does not have exactly 2 axes."""


class TargetOutOfRange(Refusal):
    """The targets of a cross-entropy are not one existing class for each row."""


class InvalidLearningRate(Refusal):
    """A learning rate is below zero, or is not finite."""


class NotLeaf(Refusal):
    """Something other than a `Parameter` is given to an optimizer."""


class DuplicateParameter(Refusal):
    """A parameter is listed twice, or two parameters have one name."""


class UnknownParameter(Refusal):
    """A gradient has a name that no parameter has."""


class UnknownGroup(Refusal):
    """There is no parameter group with this index."""


class InvalidState(Refusal):
    """Stored state is damaged, or is not in a format that this release reads."""


class StateMismatch(Refusal):
    """Stored state is whole, but does not fit what it is being loaded into."""


class InvalidShard(Refusal):
    """Token shards are damaged, too short, or in a layout that cannot be told."""


class BackendFault(Refusal):
    """A backend died, hung, or answered with something that is no result."""


class InternalError(Unavailable):
    """The code of tapelaws itself has failed. That says nothing about a backend."""


@contextmanager
def our_own_code(*expected: type[Exception]) -> Iterator[None]:
    """Marks what this block raises, but for an error, as no fault of the backend around it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (Refusal, MemoryError, *expected)):
            raise
        raise internal_error(error) from error


def where_raised(error: BaseException) -> str:
    """The innermost line that is neither ours nor NumPy's, and so most likely the user's."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("tapelaws", "numpy", "contextlib", "mpmath") and code.co_filename.endswith(".py"):
            return f" ({Path(code.co_filename).name}, line {line}, in {code.co_name})"
    return ""


def users_error(what: str, error: Exception) -> Unavailable:
    return Unavailable(f"{what} raised {type(error).__name__}: {error}{where_raised(error)}")


def internal_error(error: Exception) -> InternalError:
    frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_NAMED:]
    places = ", from ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    what = f"{type(error).__name__}: {error} ({places})"
    return InternalError(f"internal error, a bug in tapelaws and not in the backend: {what}")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place` before the message of any error."""
    try:
        yield
    except Refusal as error:
        raise type(error)(f"{place}: {error}") from None


def error_name(attempt: Callable[[], object]) -> str | None:
    """The name of the error that it raises, if it does."""
    try:
        attempt()
    except Refusal as error:
        return type(error).__name__
    return None


def require_format(found: int, known: int, error: type[Refusal] = Unsupported) -> None:
    if found != known:
        advice = "; upgrade it" if found > known else ""
        raise error(f"it has format {found}, and this tapelaws reads {known}{advice}")


def no_such(what: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that is not among `known`, which suggests the nearest."""
    names = list(known)
    meant = nearest(str(name), names)
    guess = f"; did you mean {meant!r}?" if meant else ""
    most = _MOST_LISTED_AFTER_A_GUESS if meant else _MOST_LISTED
    listing = f" (known: {', '.join(names)})" if 0 < len(names) <= most else ""
    return f"unknown {what} {quoted(name)}{guess}{listing}"


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """Capitals do not count. Swapped letters need less likeness, or nothing would be near `lr`."""
    by_spelling, spelling = {_plain(one): one for one in known}, _plain(name)
    same_letters = [one for one in by_spelling if sorted(one) == sorted(spelling)]
    for candidates, cutoff in ((same_letters, 0.5), (list(by_spelling), likeness)):
        if found := get_close_matches(spelling, candidates, n=1, cutoff=cutoff):
            return by_spelling[found[0]]
    return None


def quoted(name: object) -> str:
    text = repr(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}..."


def _plain(name: str) -> str:
    return normalize("NFKC", name[:_LONGEST_NAME]).casefold()
