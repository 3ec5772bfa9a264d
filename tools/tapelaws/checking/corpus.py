"""A folder of cases that have failed before, each in a record with its law."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tapelaws.checking.graded import GradedLaw
from tapelaws.checking.judging import why_unjudgeable
from tapelaws.formats.case_json import case_texts, decode_case
from tapelaws.formats.files import is_there, read_bytes, write_atomically
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.model.backend import Case
from tapelaws.model.refusals import FileError, InvalidCase, located
from tapelaws.search import store

FOLDER = "corpus"


def keep(folder: Path, law: str, cause: str, case: dict[str, Any]) -> Path:
    path = folder / FOLDER / f"{re.sub('[^a-z0-9_]+', '-', cause.lower())[:100]}.json"
    write_atomically(path, json.dumps({"law": law, "cause": cause, "case": case}).encode() + b"\n")
    return path


def read_corpus(folder: Path, laws: Sequence[GradedLaw]) -> dict[str, list[Case]]:
    """By law. `folder` is a hunt's, or its corpus. A law of `check` and one of `certify` may share an id."""
    if not (is_there(folder) and folder.is_dir()):
        raise FileError(f"cannot read the corpus {folder}: there is no such folder")
    cases = defaultdict[str, list[Case]](list)
    for path in _record_files(folder):
        content = read_bytes(path)
        with located(str(path)):
            if not (texts := list(case_texts(content))):
                raise InvalidCase("it holds no record")
            for _, text in texts:
                record = parse_json(text)
                name = Json(record).member("law").choice("law", [law.id for law in laws])
                case = decode_case(record)
                objections = [why_unjudgeable(law, law.lowest, case) for law in laws if law.id == name]
                if all(objections):
                    raise InvalidCase(objections[0])
                cases[name].append(case)
    return cases


def _record_files(folder: Path) -> list[Path]:
    if is_there(folder / store.FILE) and not is_there(folder / FOLDER):
        return []  # A hunt that has found nothing.
    paths = sorted((folder / FOLDER if (folder / FOLDER).is_dir() else folder).iterdir())
    visible = (path for path in paths if not path.name.startswith("."))
    return [path for path in visible if path.suffix.lower() == ".json" and not path.is_dir()]
