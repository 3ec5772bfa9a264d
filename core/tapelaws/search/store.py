"""A search on disk, in SQLite. A checkpoint is one transaction, which writes one trial and one state."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tapelaws.formats.files import holding, is_there
from tapelaws.model.refusals import FileError, InvalidState, located, require_format
from tapelaws.search.protocol import TrialResult

FORMAT = 1
FILE = "search.sqlite"
_APPLICATION = int.from_bytes(b"tpls")
_TABLES = (
    "create table search (identity text, state blob, version integer, halted text)",
    "create table trials (trial_idx integer primary key, result text not null)",
    f"pragma application_id = {_APPLICATION}",
    f"pragma user_version = {FORMAT}",
)
# SQLite does not notice a changed byte inside a row. A store may lack this table, or some of its rows.
_CHECKSUMS = (
    "create table if not exists checksums (trial_idx integer primary key, result integer, state integer)"
)


@dataclass(frozen=True)
class Stored:
    identity: dict[str, Any]
    state: bytes
    version: int
    halted: str | None
    trials: list[TrialResult]


class Store:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path

    def read(self) -> Stored | None:
        def one(query: str) -> Any:
            try:
                return self._database.execute(query).fetchone()
            except UnicodeDecodeError:  # SQLite's complaint quotes the damaged bytes.
                raise sqlite3.DatabaseError("its tables cannot be read") from None

        if one("select count(*) from sqlite_schema") == (0,):
            return None
        if one("pragma application_id") != (_APPLICATION,):
            raise InvalidState(f"{self._path} is not the store of a search")
        with located(str(self._path)):
            require_format(one("pragma user_version")[0], FORMAT, InvalidState)
        try:
            identity, state, version, halted = one("select * from search")
            results = [
                row[0] for row in self._database.execute("select result from trials order by trial_idx")
            ]
            trials = [TrialResult(**json.loads(result)) for result in results]
            stored = Stored(dict(json.loads(identity)), state, version, halted, trials)
            _require_sense(stored)
            if one("select 1 from sqlite_schema where name = 'checksums'"):
                self._require_checksums(results, state)
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidState(f"{self._path} is damaged: {error}") from None
        return stored

    def _require_checksums(self, results: list[str], state: bytes) -> None:
        for index, of_result, of_state in self._database.execute("select * from checksums order by 1 desc"):
            if not 0 <= index < len(results):
                raise ValueError("some trials are missing")
            if of_result != zlib.crc32(str(results[index]).encode()):
                raise ValueError(f"trial {index} has changed since it was written")
            if index == len(results) - 1 and of_state != zlib.crc32(state):
                raise ValueError("the searcher's state has changed since it was written")

    def begin(self, identity: dict[str, Any], state: bytes, version: int) -> None:
        with self._transaction():
            for statement in _TABLES:
                self._database.execute(statement)
            self._database.execute(
                "insert into search values (?, ?, ?, null)", (json.dumps(identity), state, version)
            )

    def add(self, trial: TrialResult, state: bytes, version: int) -> None:
        result = json.dumps(asdict(trial))
        checksums = zlib.crc32(result.encode()), zlib.crc32(state)
        with self._transaction():
            self._database.execute(_CHECKSUMS)
            self._database.execute("insert into checksums values (?, ?, ?)", (trial.trial_idx, *checksums))
            self._database.execute("insert into trials values (?, ?)", (trial.trial_idx, result))
            self._database.execute("update search set state = ?, version = ?", (state, version))

    def halt(self, reason: str) -> None:
        with self._transaction():
            self._database.execute("update search set halted = ?", (reason,))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("begin immediate")
        with self._database:
            yield


def _require_sense(stored: Stored) -> None:
    if [trial.trial_idx for trial in stored.trials] != list(range(len(stored.trials))):
        raise ValueError("some trials are missing")
    if not all(isinstance(trial.score, int | float | None) for trial in stored.trials):
        raise ValueError("a score is not a number")
    parts = (*(stored.identity.get(key, {}) for key in ("options", "versions")), stored.state, stored.version)
    if tuple(map(type, parts)) != (dict, dict, bytes, int):
        raise ValueError("it does not say what the search is, or how far it has got")


@contextmanager
def opened(folder: Path | None) -> Iterator[Store]:
    """Without a folder, it lasts only as long as the block."""
    path = folder / FILE if folder else Path(":memory:")
    try:
        with (
            holding(folder) if folder else nullcontext(),
            closing(sqlite3.connect(path.absolute() if folder else path, isolation_level=None)) as database,
        ):
            yield Store(database, path)
    except sqlite3.OperationalError as error:
        raise FileError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise InvalidState(f"{path} is damaged: {error}") from None


def stored_in(folder: Path) -> Stored | None:
    if not is_there(folder / FILE):
        return None
    with opened(folder) as store:
        return store.read()
