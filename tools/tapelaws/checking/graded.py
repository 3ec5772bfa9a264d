"""A law as the runner sees it: families of cases, and a judge for each level."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from hypothesis.errors import UnsatisfiedAssumption
from hypothesis.strategies import SearchStrategy

from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import Traits
from tapelaws.laws import Law, Violation
from tapelaws.laws.expect import Unjudged
from tapelaws.laws.registry import REGISTRY
from tapelaws.model.backend import Case
from tapelaws.model.refusals import Refusal, Unavailable, Unsupported, users_error, where_raised

LEVELS = ("correct", "repeatable", "ordered", "bitwise")
SIZES = ("small", "large", "huge")
HOLDS = "holds"
"""The one level of a law of `check`."""


@dataclass(frozen=True)
class Verdict:
    """A case that did not fail."""

    conclusive: bool = True
    ulps: float | None = None
    """The largest error, in ulps of the largest element of its tensor."""
    error_ratio: float = 0
    """The largest share of its bound that an error has used."""
    doubt: str = ""
    """Why it is not conclusive, where that is known."""


Judge: TypeAlias = Callable[[Subject, Any], Verdict]
"""It raises a `Violation` if the case fails."""


class Family(NamedTuple):
    """Cases that put a backend where one kind of fault shows."""

    name: str
    cases: int
    strategy: Callable[[], SearchStrategy[Any]]
    needs: tuple[str, ...] = ()
    """Ops and features."""
    milder: Callable[[], SearchStrategy[Any]] | None = None
    """Cases of the same kind, for where the bounds of the usual ones can fail a backend but not pass it."""
    topic: str = ""
    """If it has one, it is a situation of the covering design, and one judged case is all that it needs."""
    size: str = SIZES[0]
    half: str = ""
    """The 16-bit dtype that it is there for, if any."""
    share: float = 1
    """Of its cases, those that are run."""
    is_beyond_the_bounds: bool = False
    """Its bounds may be too wide for any backend to pass. That is then reported, and is no objection."""


@dataclass(frozen=True)
class GradedLaw:
    id: str
    statement: str
    judges: Mapping[str, Judge]
    """By level, the lowest first."""
    families: Callable[[Subject], Iterable[Family]]
    """There are none if the backend lacks what the law is about."""
    kind: type | None = None
    """If it has one, the law can judge any valid case of that kind, and not only those of its families."""
    blame: Callable[[str, Traits], str] = lambda law, _: law
    """From its own id and the traits that a failure needs, the law that the failure belongs to."""

    @property
    def lowest(self) -> str:
        return next(iter(self.judges))

    def at_level(self, level: str) -> "GradedLaw":
        return replace(self, judges={level: self.judges[level]})

    def supported_families(self, subject: Subject) -> list[Family]:
        families = self.families(subject)
        return [family for family in families if not family.needs or subject.scope.has(*family.needs)]


def judged_name(law: str, level: str) -> str:
    """What `run --judge` takes."""
    return law if level == HOLDS else f"{law}.{level}"


def law_of_check(name: str) -> GradedLaw:
    return graded(REGISTRY[name])


def graded(law: Law, level: str = HOLDS) -> GradedLaw:
    """At a level of `certify`, a backend may decline a case."""

    def judge(subject: Subject, case: Case) -> Verdict:
        if not isinstance(case, Case):
            raise Unavailable(f"the strategy of {law.id} must give cases, and not a {type(case).__name__}")
        try:
            law.check(subject, case)
        except Unsupported as error:
            if level != HOLDS or error not in subject.raised:
                raise
            raise Violation(f"our backends support every case, but it declined this one: {error}") from None
        except (Unjudged, UnsatisfiedAssumption) as reason:
            return Verdict(conclusive=False, doubt=str(reason))
        except (Violation, Refusal, MemoryError):
            raise
        except AssertionError as error:  # A law may use a plain `assert`.
            raise Violation(str(error) or f"an assertion of the law failed{where_raised(error)}") from None
        except Exception as error:
            raise error if law.is_built_in else users_error(f"the law {law.id}", error) from error.__cause__
        return Verdict()

    family = Family("", law.examples, lambda: law.strategy)
    return GradedLaw(law.id, law.statement, {level: judge}, lambda _: [family])
