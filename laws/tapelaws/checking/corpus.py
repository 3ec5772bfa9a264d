"""A folder of cases that have failed before, each in a record with its law."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from tapelaws.formats.case_json import case_texts, decode_case, parse_json
from tapelaws.formats.files import read_bytes, write_atomically
from tapelaws.formats.json_values import Json
from tapelaws.model.backend import Case
from tapelaws.model.refusals import FileError, located

FOLDER = "corpus"


def keep(folder: Path, law: str, cause: str, case: dict[str, Any]) -> Path:
    path = folder / FOLDER / f"{re.sub('[^a-z0-9_]+', '-', cause.lower())[:100]}.json"
    write_atomically(path, json.dumps({"law": law, "cause": cause, "case": case}).encode() + b"\n")
    return path


def read_corpus(folder: Path | None) -> dict[str, list[Case]]:
    """By law. `folder` is a hunt's, or its corpus."""
    cases = defaultdict[str, list[Case]](list)
    if folder is None:
        return cases
    if not folder.is_dir():
        raise FileError(f"cannot read the corpus {folder}: there is no such folder")
    is_a_hunts = (folder / FOLDER).is_dir() or (folder / "search.sqlite").exists()
    for path in sorted((folder / FOLDER if is_a_hunts else folder).glob("*.json")):
        content = read_bytes(path)
        with located(str(path)):
            for _, text in case_texts(content):
                record = parse_json(text)
                cases[Json(record).member("law").text()].append(decode_case(record))
    return cases
