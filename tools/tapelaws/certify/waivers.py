"""Known failures that a project has chosen to live with. Each must still be a failure."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tapelaws.certify.catalogue import chosen, law_of_certify
from tapelaws.checking.findings import Cause
from tapelaws.checking.graded import GradedLaw, Verdict
from tapelaws.checking.judging import TRIES_AT_A_SAVED_CASE, Declined, Failure, judged_afresh, why_unjudgeable
from tapelaws.checking.kinds import sites_of
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import are_among, in_full
from tapelaws.formats.case_json import case_texts, parse_case
from tapelaws.formats.files import read_bytes, read_text
from tapelaws.formats.json_values import Json
from tapelaws.formats.limits_json import decode_traits
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Case
from tapelaws.model.refusals import InvalidArgument, InvalidCase, located, require_format

FORMAT = 2


class SavedCase(NamedTuple):
    name: str
    case: Case


@dataclass(frozen=True, eq=False)
class Waiver:
    law: GradedLaw
    level: str
    reason: str
    witness: SavedCase
    causes: Mapping[Cause, SavedCase]
    """Each with its own witness. With none, it waives every failure among the cases of its law."""
    controls: tuple[SavedCase, ...]
    """Cases that it covers, but that did not have its fault when it was written."""

    def covers_in(self, law: str) -> list[tuple[Cause | None, SavedCase]]:
        """The causes that concern this law, with their witnesses. None stands for the whole law."""
        if law == self.law.id:
            return [*self.causes.items()] or [(None, self.witness)]
        return [pair for pair in self.causes.items() if self.law.blame(self.law.id, pair[0].traits) == law]

    def why_stale(self, subject: Subject, waived: Sequence[Cause]) -> str | None:
        """`waived` has the causes of all waivers."""
        changes = self._changes(subject, [one for one in waived if one.level == self.level])
        return next((f"the waiver of {self.law.id} is stale: {why}" for why in changes), None)

    def _changes(self, subject: Subject, waived: Sequence[Cause]) -> Iterator[str]:
        for witness in {one.name: one for one in (self.witness, *self.causes.values())}.values():
            if change := self._change_in(witness.case, subject):
                yield f"its witness {witness.name} {change}"
        for control in self.controls:
            outcome = judged_afresh(self.law, self.level, subject, control.case)
            for way in outcome.ways() if isinstance(outcome, Failure) else ():
                explaining = {cause for cause in waived if cause.explains(way)}
                if not explaining or not explaining.isdisjoint(self.causes):
                    yield f"the fault has spread to {control.name}, which did not have it: {way.manner}"

    def _change_in(self, witness: Case, subject: Subject) -> str | None:
        """Some faults show only now and then, or in varying ways."""
        for _ in range(TRIES_AT_A_SAVED_CASE):
            outcome = judged_afresh(self.law, self.level, subject, witness)
            if isinstance(outcome, Declined):
                return f"is declined: {outcome.reason}"
            if isinstance(outcome, Verdict):
                change = f"is now {self.level if outcome.conclusive else 'inconclusive'}"
                change += "; if the fault is fixed, delete the waiver, or that witness's entry in its covers"
                continue
            if not self.causes or any(cause.explains(way) for cause in self.causes for way in outcome.ways()):
                return None
            change = f"fails in another way: {outcome.manner}"
            if not isinstance(outcome.error, Mismatch):
                break
        return change


def whole_laws(waivers: Sequence[Waiver]) -> Iterator[tuple[str, str]]:
    """The laws and levels that are waived outright. What is not correct cannot have the right bits either."""
    for one in (one for one in waivers if not one.causes):
        yield from ((one.law.id, level) for level in (one.level, *["bitwise"] * (one.level == "correct")))


def read_waivers(path: Path) -> list[Waiver]:
    text = read_text(path)
    with located(str(path)):
        try:
            members = Json(tomllib.loads(text)).record([], ["format", "waiver"])
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(f"not TOML: {error}") from None
        if (version := members.get("format", Json(1)).integer()) != 1:
            require_format(version, FORMAT)
        if isinstance((entries := members.get("waiver", Json([]))).raw, dict):
            raise InvalidArgument("each waiver begins with [[waiver]], in double brackets")
        return [_waiver(entry, path.parent) for entry in entries.items()]


def _waiver(entry: Json, folder: Path) -> Waiver:
    members = entry.record(["law", "reason", "witness"], ["level", "covers", "controls"])
    law = law_of_certify(members["law"].choice("law", [law.id for law in chosen()]))
    level = members.get("level", Json("correct")).choice("level", list(law.judges))
    if not (reason := members["reason"].text().strip()):
        raise members["reason"].invalid("a waiver needs a reason")
    saved = partial(_saved_case, folder, law, level)
    witness, causes = saved(members["witness"].text()), {}
    for cover in members.get("covers", Json([])).items():
        cause, own = _cause(cover, level), cover.members().get("witness")
        causes[cause] = saved(own.text()) if own else witness
    if "covers" in members and not causes:
        raise members["covers"].invalid("it is empty; leave it out to waive the whole law")
    for one in (witness, *causes.values()) if causes else ():
        if not any(are_among(cause.traits, sites_of(one.case)) for cause in causes):
            raise InvalidCase(f"the witness {one.name} does not have the traits that its waiver covers")
    controls = (saved(name.text()) for name in members.get("controls", Json([])).items())
    return Waiver(law, level, reason, witness, causes, tuple(controls))


def _saved_case(folder: Path, law: GradedLaw, level: str, name: str) -> SavedCase:
    content = read_bytes(folder / name)
    with located(f"the witness {name}"):
        if len(texts := list(case_texts(content))) != 1:
            raise InvalidCase(f"it holds {len(texts)} cases, and not one")
        case = parse_case(texts[0][1])
        if objection := why_unjudgeable(law, level, case):
            raise InvalidCase(objection)
    return SavedCase(name, case)


def _cause(entry: Json, level: str) -> Cause:
    members = entry.record(["fails", "when"], ["witness"])
    traits = decode_traits(members["when"])
    with located(members["when"].path):
        return Cause(level, members["fails"].text(), in_full(traits))
