"""Known failures that a project has chosen to live with. Each must still be a failure."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from tapelaws.certify.catalogue import LAWS, CertifiedLaw
from tapelaws.certify.judging import LEVELS
from tapelaws.certify.running import as_law
from tapelaws.certify.subject import REFERENCE, Subject
from tapelaws.checking.runner import failure_of
from tapelaws.formats.case_json import case_texts, parse_case
from tapelaws.formats.files import read_bytes, read_text
from tapelaws.formats.json_values import Json
from tapelaws.model.backend import Case
from tapelaws.model.refusals import InvalidArgument, InvalidCase, located, require_format

FORMAT = 1
# A backend that does not repeat itself may do so by chance.
TRIES_AT_REPEATING = 20


@dataclass(frozen=True, eq=False)
class Waiver:
    law: CertifiedLaw
    level: str
    reason: str
    witness: Case
    witness_name: str

    def covers(self, law: str, level: str) -> bool:
        """What is not correct cannot have the right bits either."""
        return law == self.law.id and (level == self.level or (self.level, level) == ("correct", "bitwise"))

    def still_fails(self, subject: Subject) -> bool:
        law = as_law(self.law.id, self.law.judges[self.level], subject)
        tries = TRIES_AT_REPEATING if self.level == "repeatable" else 1
        return any(failure_of(law, subject.backend, self.witness) for _ in range(tries))


def read_waivers(path: Path) -> list[Waiver]:
    text = read_text(path)
    with located(str(path)):
        try:
            members = Json(tomllib.loads(text)).record([], ["format", "waiver"])
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(f"not TOML: {error}") from None
        require_format(members.get("format", Json(FORMAT)).integer(), FORMAT)
        if isinstance((entries := members.get("waiver", Json([]))).raw, dict):
            raise InvalidArgument("each waiver begins with [[waiver]], in double brackets")
        return [_waiver(entry, path.parent) for entry in entries.items()]


def _waiver(entry: Json, folder: Path) -> Waiver:
    members, laws = entry.record(["law", "reason", "witness"], ["level"]), {law.id: law for law in LAWS}
    law = laws[members["law"].choice("law", list(laws))]
    levels = [level for level in LEVELS if level in law.judges]
    level = members.get("level", Json("correct")).choice("level", levels)
    if not (reason := members["reason"].text().strip()):
        raise members["reason"].invalid("a waiver needs a reason")
    name = members["witness"].text()
    content = read_bytes(folder / name)
    with located(f"the witness {name}"):
        if len(texts := list(case_texts(content))) != 1:
            raise InvalidCase(f"it holds {len(texts)} cases, and not one")
        case = parse_case(texts[0][1])
        if not law.is_about(case):
            raise InvalidCase(f"it is no case of {law.id}")
        if failure := failure_of(as_law(law.id, law.judges[level], Subject(REFERENCE)), REFERENCE, case):
            raise InvalidCase(f"even the reference fails it: {failure.error}")
    return Waiver(law, level, reason, case, name)
