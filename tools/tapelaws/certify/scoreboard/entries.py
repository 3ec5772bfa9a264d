"""What the scoreboard shows of one JSON certificate, of any format so far."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tapelaws.certify.reports.documents import FORMAT
from tapelaws.checking.notation import counted
from tapelaws.formats.files import read_text
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.model.refusals import InvalidArgument, located, require_format

STATUSES = ("failed", "inconclusive", "waived", "passed", "not covered")
ANY_DTYPE = "any"
"""For a law as a whole: shards have no dtype, and certificates before format 4 do not tell dtypes apart."""
_OUR_OWN = ("python", "tapelaws", "numpy", "hypothesis")
_SECTIONS = {"op": "reverse mode", "jvp": "forward mode", "hvp": "second order", "rule": "optimizers"}
SECTIONS = (*_SECTIONS.values(), "other laws")


@dataclass(frozen=True)
class Fault:
    message: str
    case: str | None
    script: str | None


@dataclass(frozen=True)
class Mark:
    """How one law fared in one dtype, at the level `correct`."""

    law: str
    dtype: str
    status: str
    judged: int | None
    faults: tuple[Fault, ...]

    @property
    def section(self) -> str:
        return _SECTIONS.get(self.law.partition(".")[0], SECTIONS[-1])

    @property
    def row(self) -> str:
        return self.law if self.section == SECTIONS[-1] else self.law.partition(".")[2]


@dataclass(frozen=True)
class Entry:
    name: str
    versions: str
    settings: str
    """The options that chose its cases."""
    cases: int
    verdict: str
    left_out: str
    """What a verdict does not speak of."""
    objections: tuple[str, ...]
    """Why it is not certified, beside its findings."""
    marks: tuple[Mark, ...]
    """Of the laws and dtypes that it covers."""
    faults: tuple[Fault, ...]
    findings: int
    """One may show in several laws, each with a case of its own."""

    def count(self, section: str, dtype: str) -> Counter[str]:
        return Counter(mark.status for mark in self.marks if (mark.section, mark.dtype) == (section, dtype))


def read_entries(paths: Sequence[Path]) -> list[Entry]:
    """Where two have one name, their files tell them apart."""
    entries = list(map(_read_entry, paths))
    names = Counter(entry.name for entry in entries)
    return [
        replace(entry, name=f"{entry.name} ({path})") if names[entry.name] > 1 else entry
        for entry, path in zip(entries, paths, strict=True)
    ]


def _read_entry(path: Path) -> Entry:
    text = read_text(path)
    with located(str(path)):
        document = Json(parse_json(text))
        if document.members().get("kind", Json(None)).raw != "certificate":
            raise InvalidArgument("it is no certificate; `tapelaws certify --json F` writes one")
        require_format(max(document.member("format").count(least=1), FORMAT), FORMAT)
        return _entry(document)


def _entry(document: Json) -> Entry:
    members = document.members()
    listed = list(members.get("findings", Json([])).items())
    findings = list(map(_fault, listed))
    marks = [mark for law in document.member("laws").items() for mark in _marks(law, listed)]
    faults = tuple(dict.fromkeys([*findings, *(fault for mark in marks for fault in mark.faults)]))
    versions = document.member("versions").members().items()
    settings = [f"--{key} {members[key].raw}" for key in ("seed", "scale", "size") if key in members]
    objections = (why.text() for why in members.get("objections", Json([])).items())
    verdict = "certified" if document.member("passed").flag() else "not certified"
    waived_cases = members.get("counts", Json({})).members().get("waived", Json(0)).count()
    has_waivers = waived_cases > 0 or any(mark.status == "waived" for mark in marks)
    waivers = ", with waivers" * (verdict == "certified" and has_waivers)
    return Entry(
        document.member("backend").member("name").text(),
        ", ".join(f"{name} {version.text()}" for name, version in versions if name not in _OUR_OWN),
        " ".join(settings),
        document.member("cases").count(),
        f"{verdict} {document.member('require').text()}{waivers}",
        ", ".join(_left_out(members.get("left_out", Json({})))),
        tuple(why for why in objections if not any(one.message.startswith(why) for one in findings)),
        tuple(mark for mark in marks if mark.status != "not covered"),
        faults,
        len(findings or faults),
    )


def _left_out(left_out: Json) -> Iterator[str]:
    def listed(key: str) -> list[str]:
        return [item.text() for item in left_out.members().get(key, Json([])).items()]

    reasons = {"not_chosen": "by --law", "not_covered": "not covered", "unchecked": "mostly waived"}
    for key, why in reasons.items():
        if laws := listed(key):
            yield f"{counted(len(laws), 'law')} {why}"
    yield from listed("dtypes")
    yield from (f"most of {dtype}" for dtype in listed("sampled"))


def _fault(finding: Json) -> Fault:
    case = finding.member("case").unless_null(lambda case: json.dumps(case.raw))
    script = finding.members().get("script", Json(None)).unless_null(Json.text)
    return Fault(finding.member("message").text(), case, script)


def _marks(law: Json, findings: Sequence[Json]) -> Iterator[Mark]:
    def finding_at(index: Json) -> Fault:
        if index.count() >= len(findings):
            raise index.invalid("there is no such finding")
        finding = findings[index.count()]
        return _fault(finding.members().get("in_other_laws", Json({})).members().get(name, finding))

    name, shown = law.member("id").text(), set[str]()
    for dtype, own in law.members().get("dtypes", Json({})).members().items():
        shown.add(status := own.member("status").choice("status", STATUSES))
        faults = tuple(map(finding_at, own.member("findings").items()))
        yield Mark(name, dtype, status, own.member("judged").count(), faults)
    if whole := law.member("levels").members().get("correct"):
        status = whole.member("status").choice("status", STATUSES)
        # A law can also fail, or be waived, by a case that was not among its own.
        if not shown or (status in ("failed", "waived") and status not in shown):
            fault = whole.members().get("failure", Json(None)).unless_null(_fault)
            yield Mark(name, ANY_DTYPE, status, None, (fault,) if fault else ())
