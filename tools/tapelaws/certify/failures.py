"""What a certificate adds to the text of a failure: what it needs, options that fit, and a script."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tapelaws.backends.foreign import Foreign
from tapelaws.backends.opening import Address
from tapelaws.certify.declarations import Advice
from tapelaws.checking.failures import describe, saved
from tapelaws.checking.findings import Finding
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import by_owner, in_brief
from tapelaws.laws.expect import Mismatch, Place
from tapelaws.laws.twins import passes
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase

MOST_CAUSES_SHOWN = 4


@dataclass(frozen=True)
class Reported:
    finding: Finding
    text: str
    script: str | None
    in_other_laws: tuple["Reported", ...] = ()
    """For each other law that it is blamed on, a case of that law."""

    @property
    def place(self) -> int | None:
        """The node that differs, or the call."""
        if not isinstance(error := self.finding.shrunk.error, Mismatch):
            return None
        return error.place.index if error.place.call is None else error.place.call


def reported(finding: Finding, subject: Subject, address: Address, folder: Path, advice: Advice) -> Reported:
    """It saves the case too."""
    script = _script(subject, finding)
    endings = [*advice.lines(finding), *_extent(finding), *saved(finding, folder, address, script)]
    text = describe(finding, subject.hello().name, *endings)
    return Reported(finding, text, script, tuple(_in_other_laws(finding, subject)))


def _in_other_laws(finding: Finding, subject: Subject) -> Iterator[Reported]:
    for law in dict.fromkeys(one.law for one in finding.others if one.law != finding.law):
        first = next(one for one in finding.others if one.law == law)
        endings = [*_extent(first), f"probably the same fault as in: {finding.law}"]
        yield Reported(first, describe(first, subject.hello().name, *endings), _script(subject, first))


def _extent(finding: Finding) -> Iterator[str]:
    """Which cases fail, and in which other laws."""
    causes = finding.causes
    for number, cause in enumerate(causes[:MOST_CAUSES_SHOWN]):
        manner = "" if cause.manner == finding.cause.manner else f" ({cause.manner})"
        yield f"{'   or' if number else 'needs'}: {'; '.join(in_brief(cause.traits))}{manner}"
    if len(causes) > MOST_CAUSES_SHOWN:
        owners = dict.fromkeys(
            name for cause in causes[MOST_CAUSES_SHOWN:] for name in by_owner(cause.traits) if name
        )
        yield (
            f"   or: {len(causes) - MOST_CAUSES_SHOWN} more like these"
            + f", with {', '.join(owners)}" * bool(owners)
        )
    if others := [law for law in finding.laws if law != finding.law]:
        yield f"also seen in: {', '.join(others)}"
    if "unexpected keyword argument" in finding.cause.manner:
        yield "note: an adapter's op is given its arguments by our names, which `tapelaws laws --ops` lists"
    if "repeat_backward" in finding.cause.traits:
        yield "note: if only one backward pass is allowed, leave `repeat_backward` out of the features"


def _script(subject: Subject, finding: Finding) -> str | None:
    case, error = finding.shrunk.case, finding.shrunk.error
    if not (isinstance(subject.backend, Foreign) and (script := subject.backend.script(case))):
        return None
    return script + (_ending(case, error) if isinstance(error, Mismatch) else "")


def _ending(case: Case, error: Mismatch) -> str:
    """The last line of a script, which prints the element that is wrong."""
    margin = f"from {error.beside}" if error.bound is None else f"+- {error.bound:.2g}"
    words = f"expected {error.expected.flat[error.element]:.17g} {margin}, got"
    return f"print({words!r}, np.ravel({_name_in_script(case, error.place)})[{error.element}])\n"


def _name_in_script(case: Case, place: Place) -> str:
    if not isinstance(case, TapeCase):
        return f"history[{place.call}][{place.index}]"
    if place.what == "value":
        return f"outputs[{[step.output for step in passes(case)].index(place.index or 0)}]"
    if place.what == "tangent":
        return "tangent"
    older_leaves = sum(node.op == "leaf" for node in case.nodes[: place.index])
    return f"{'products' if place.what == 'hvp' else 'grads'}[{older_leaves}]"
