"""`--write-waivers`: adds a waiver for each finding to a file, and leaves what is there as it is."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit

from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.certificate import Certificate, with_waivers
from tapelaws.certify.waivers import FORMAT, read_waivers
from tapelaws.checking.failures import save_case
from tapelaws.checking.findings import Cause, Finding, grouped
from tapelaws.checking.graded import judged_name
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import in_brief
from tapelaws.formats.files import is_there, read_text, require_writable, write_atomically
from tapelaws.model.backend import Case

MOST_ROUNDS = 4


class WaiverFile:
    def __init__(self, path: Path) -> None:
        """It refuses now what would fail after the run."""
        require_writable(path)
        self._path, self._witnesses = path, path.with_name(f"{path.stem}-witnesses")
        self._covered()

    def _covered(self) -> list[Cause]:
        waivers = read_waivers(self._path) if is_there(self._path) else []
        return [cause for waiver in waivers for cause in waiver.causes]

    def add(self, findings: Iterable[Finding]) -> list[Finding]:
        """Gives those that are new. A finding that the file covers already gets no waiver."""
        covered = self._covered()
        new = [
            finding
            for finding in findings
            if not all(any(old.includes(cause) for old in covered) for cause in finding.causes)
        ]
        if new or not is_there(self._path):
            document: Any = tomlkit.parse(read_text(self._path) if is_there(self._path) else "")
            document["format"] = FORMAT
            if new and "waiver" not in document:
                document.add(tomlkit.nl())
            for entry in map(self._entry, new):
                document.setdefault("waiver", tomlkit.aot()).append(entry)
            write_atomically(self._path, tomlkit.dumps(document).encode(errors="backslashreplace"))
        return new

    def settle(self, certificate: Certificate, subject: Subject) -> tuple[list[Finding], bool]:
        """Adds waivers for what shows only once the first ones are in force. Gives those findings, and
        whether the last round found no more.

        A waived fault is stepped around, and its law no longer stops early. So the run that the waivers are
        written for has cases that this one had not.
        """
        added, laws = list[Finding](), [outcome.law for outcome in certificate.outcomes if outcome.findings]
        for _ in range(MOST_ROUNDS):
            plan = with_waivers(certificate.plan, [*certificate.waivers, *read_waivers(self._path)])
            found = [one for law in laws for one in run_law(law_of_certify(law), subject, plan).findings]
            if not (new := self.add(one for one in grouped(found) if one.recurs)):
                return added, True
            added, laws = added + new, list(dict.fromkeys(one.met_in for one in found))
        return added, False

    def _entry(self, finding: Finding) -> dict[str, Any]:
        name, covers = judged_name(finding.law, finding.level), tomlkit.array().multiline(True)
        witness = self._saved(name, finding.shrunk.case)
        for cause in finding.causes:
            own = self._saved(name, next(one.shrunk.case for one in finding.sightings if one.cause == cause))
            covers.append(cover := tomlkit.inline_table())
            cover.update(fails=cause.manner, when=in_brief(cause.traits))
            cover.update({} if own == witness else {"witness": own})
        controls = [self._saved(f"{name}.control", case) for case in finding.controls]
        return {
            "law": finding.law,
            "level": finding.level,
            "reason": f"a known fault: {finding.cause.manner}",
            "witness": witness,
            **({"controls": list(dict.fromkeys(controls))} if controls else {}),
            "covers": covers,
        }

    def _saved(self, name: str, case: Case) -> str:
        return save_case(self._witnesses, name, case).relative_to(self._path.parent).as_posix()
